! Linked into several shared objects, which plugin_host.c makes call one another.
subroutine plugin_sum(sendbuf, value) bind(C)
  use mpi
  implicit none
  integer :: sendbuf, value, ierror
  call MPI_Allreduce(sendbuf, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
end subroutine

subroutine plugin_use_sentinels(bottom, status, unweighted) bind(C)
  use mpi
  implicit none
  integer :: bottom, status(MPI_STATUS_SIZE), unweighted(1)
  integer :: comm, in_degree, out_degree, ierror
  integer(MPI_ADDRESS_KIND) :: address
  logical :: is_weighted
  call MPI_Get_address(bottom, address, ierror)
  if (address /= 0) error stop 'MPI_BOTTOM was not recognised'
  call MPI_Probe(MPI_PROC_NULL, 0, MPI_COMM_SELF, status, ierror)
  if (any(status /= 0)) error stop 'MPI_STATUS_IGNORE was written'
  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, [0], unweighted, 1, [0], unweighted, &
                                      MPI_INFO_NULL, .false., comm, ierror)
  call MPI_Dist_graph_neighbors_count(comm, in_degree, out_degree, is_weighted, ierror)
  if (is_weighted) error stop 'MPI_UNWEIGHTED was not recognised'
  call MPI_Comm_free(comm, ierror)
end subroutine

subroutine plugin_wait_and_get(request, keyval, value) bind(C)
  use mpi
  implicit none
  integer :: request, keyval, ierror
  integer(MPI_ADDRESS_KIND) :: value
  logical :: is_found
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  call MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, value, is_found, ierror)
end subroutine

! The procedures belong to another shared object.
subroutine plugin_test(sum, use_sentinels, wait_and_get, keyval)
  use mpi
  implicit none
  external :: sum, use_sentinels, wait_and_get
  integer :: keyval, value, request, ierror
  integer, asynchronous :: values(3)
  integer(MPI_ADDRESS_KIND) :: attribute
  value = 21
  call sum(MPI_IN_PLACE, value)
  if (value /= 42) error stop 'MPI_IN_PLACE was not recognised'
  call use_sentinels(MPI_BOTTOM, MPI_STATUS_IGNORE, MPI_UNWEIGHTED)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, 7_MPI_ADDRESS_KIND, ierror)
  values = 1
  call MPI_Iallreduce(MPI_IN_PLACE, values(::2), 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                      request, ierror)
  call wait_and_get(request, keyval, attribute)
  if (attribute /= 7) error stop 'the attribute was not recognised as set by Fortran'
  if (any(values /= [2, 1, 2])) error stop 'the section was not copied out'
end subroutine
