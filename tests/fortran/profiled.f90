! Sends once through each binding, once through PMPI, and once through a tool written in Fortran.
subroutine send_with_header()
  implicit none
  include 'mpif.h'
  integer :: ierr
  call MPI_Send(0, 1, MPI_INTEGER, MPI_PROC_NULL, 1, MPI_COMM_WORLD, ierr)
  call PMPI_Send(0, 1, MPI_INTEGER, MPI_PROC_NULL, 9, MPI_COMM_WORLD, ierr)
end subroutine

subroutine send_with_module()
  use mpi
  implicit none
  integer :: ierr, values(1)
  call MPI_Send(0, 1, MPI_INTEGER, MPI_PROC_NULL, 2, MPI_COMM_WORLD, ierr)
  call MPI_Alltoallw([0], [1], [0], [MPI_INTEGER], values, [1], [0], [MPI_INTEGER], &
                     MPI_COMM_SELF, ierr)
end subroutine

subroutine MPI_Ssend_f08(buf, count, datatype, dest, tag, comm, ierror)
  use mpi_f08, only: MPI_Comm, MPI_Datatype, PMPI_Send
  implicit none
  type(*) :: buf(*)
  integer, intent(in) :: count, dest, tag
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  integer, optional :: ierror
  print '(a, i0)', 'Fortran tool ', tag
  call PMPI_Send(buf, count, datatype, dest, tag, comm, ierror)
end subroutine

subroutine MPI_Isend_f08ts(buf, count, datatype, dest, tag, comm, request, ierror)
  use mpi_f08, unused => MPI_Isend_f08ts
  implicit none
  type(*), asynchronous :: buf(..)
  integer, intent(in) :: count, dest, tag
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  type(MPI_Request) :: request
  integer, optional :: ierror
  print '(a, *(1x, i0))', 'MPI_Isend_f08ts', shape(buf)
  call PMPI_Isend(buf, count, datatype, dest, tag, comm, request, ierror)
end subroutine

! Calls the specific name, without the module's interface.
subroutine MPI_Irecv_fts(buf, count, datatype, source, tag, comm, request, ierror)
  implicit none
  type(*), asynchronous :: buf(..)
  integer :: count, datatype, source, tag, comm, request, ierror
  interface
    subroutine PMPI_Irecv_fts(buf, count, datatype, source, tag, comm, request, ierror)
      type(*), asynchronous :: buf(..)
      integer :: count, datatype, source, tag, comm, request, ierror
    end subroutine
  end interface
  print '(a, *(1x, i0))', 'MPI_Irecv_fts', shape(buf)
  call PMPI_Irecv_fts(buf, count, datatype, source, tag, comm, request, ierror)
end subroutine

subroutine receive_section()
  use mpi
  implicit none
  integer, asynchronous :: values(5)
  integer :: request, ierr
  values = 0
  call MPI_Irecv(values(5:1:-2), 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierr)
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierr)
  if (any(values /= [3, 0, 2, 0, 1])) error stop 'the tools changed the section'
end subroutine

program profiled
  use mpi_f08
  implicit none
  type pair
    integer(8) :: key
    integer :: value
  end type
  type(pair), asynchronous :: pairs(3) = [pair(0, 1), pair(0, 2), pair(0, 3)]
  type(MPI_Request) :: request
  call MPI_Init()
  call MPI_Isend(pairs%value, 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
  call receive_section()
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call send_with_header()
  call send_with_module()
  call MPI_Send(0, 1, MPI_INTEGER, MPI_PROC_NULL, 3, MPI_COMM_WORLD)
  call MPI_Ssend(0, 1, MPI_INTEGER, MPI_PROC_NULL, 4, MPI_COMM_WORLD)
  call MPI_Finalize()
end program
