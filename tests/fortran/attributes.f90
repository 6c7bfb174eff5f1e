! A value that Fortran sets lives as long as any object has it, and no longer.
program attributes
  use mpi_f08
  use, intrinsic :: iso_c_binding, only: c_int, c_size_t
  implicit none
  interface
    integer(c_int) function create_c_keyval(last_deleted) bind(C)
      import
      integer(MPI_ADDRESS_KIND), target :: last_deleted
    end function
    subroutine set_c_attribute(comm, keyval) bind(C)
      import
      integer(c_int), value :: comm, keyval
    end subroutine
    integer(c_size_t) function get_heap_bytes() bind(C)
      import
    end function
  end interface
  integer(MPI_ADDRESS_KIND), parameter :: round_count = 5000
  integer(MPI_ADDRESS_KIND), volatile, target :: last_deleted
  integer(MPI_ADDRESS_KIND) :: round
  integer(c_size_t) :: initial_bytes
  integer :: c_keyval, fortran_keyval

  call MPI_Init()
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
  c_keyval = create_c_keyval(last_deleted)
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, fortran_keyval, 0_8)
  do round = 1, round_count
    if (round == 100) initial_bytes = get_heap_bytes()
    call test_duplicate_outlives_original()
    call test_overwrite_and_delete()
  end do
  if (get_heap_bytes() > initial_bytes + round_count) error stop 'the heap grows with each round'
  call MPI_Finalize()

contains

  subroutine test_duplicate_outlives_original()
    type(MPI_Comm) :: original, duplicate
    integer(MPI_ADDRESS_KIND) :: value
    logical :: is_found
    call MPI_Comm_dup(MPI_COMM_SELF, original)
    call set_c_attribute(original%MPI_VAL, c_keyval)
    call MPI_Comm_set_attr(original, fortran_keyval, -round)
    call MPI_Comm_set_attr(original, c_keyval, round)
    if (last_deleted /= -1) error stop 'the value from C was not deleted'
    call MPI_Comm_dup(original, duplicate)
    call MPI_Comm_free(original)
    call MPI_Comm_get_attr(duplicate, c_keyval, value, is_found)
    if (value /= round) error stop 'the duplicate lost the value of the C keyval'
    call MPI_Comm_get_attr(duplicate, fortran_keyval, value, is_found)
    if (value /= -round) error stop 'the duplicate lost the value of the Fortran keyval'
    last_deleted = 0
    call MPI_Comm_free(duplicate)
    if (last_deleted /= round) error stop 'the delete callback read a freed value'
  end subroutine

  subroutine test_overwrite_and_delete()
    integer :: keyval, ierror
    keyval = create_c_keyval(last_deleted)
    call MPI_Comm_set_attr(MPI_COMM_SELF, keyval, round)
    call MPI_Comm_set_attr(MPI_COMM_SELF, keyval, round + 1)
    call MPI_Comm_delete_attr(MPI_COMM_SELF, keyval)
    if (last_deleted /= round + 1) error stop 'the delete callback read a freed value'
    call MPI_Comm_free_keyval(keyval)
    call MPI_Comm_set_attr(MPI_COMM_SELF, MPI_TAG_UB, round, ierror)
    if (ierror == MPI_SUCCESS) error stop 'a predefined attribute was set'
  end subroutine
end program
