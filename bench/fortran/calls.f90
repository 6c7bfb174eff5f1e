! Measures the time per call from Fortran and from C, on one rank to expose the overhead.
! The languages alternate, and each time is the minimum over rounds. All bindings share one body.
program calls
  use mpi_f08
  implicit none
  integer, parameter :: repeat_count = 20000, round_count = 30
  character(*), parameter :: names(4) = [character(24) :: 'Comm_rank', 'Allreduce', &
                                         'Send, Recv', 'Irecv, Isend, Waitall']
  integer, parameter :: call_counts(4) = [1, 1, 2, 3]
  double precision :: best(2), start, middle
  integer :: sequence, round

  interface
    subroutine repeat_in_c(sequence, repeat_count) bind(C)
      integer, value :: sequence, repeat_count
    end subroutine
  end interface

  call MPI_Init()
  print '(a, t25, 3a12)', 'ns per call', 'C', 'Fortran', 'difference'
  do sequence = 1, size(names)
    best = huge(best)
    do round = 1, round_count
      start = MPI_Wtime()
      call repeat_in_c(sequence, repeat_count)
      middle = MPI_Wtime()
      call repeat_in_fortran()
      best = min(best, [middle - start, MPI_Wtime() - middle] * 1d9 &
                       / repeat_count / call_counts(sequence))
    end do
    print '(a, 3f12.1)', names(sequence), best, best(2) - best(1)
  end do
  call MPI_Finalize()

contains

  subroutine repeat_in_fortran()
    double precision :: in, out
    integer :: i, rank
    type(MPI_Request) :: requests(2)
    in = 1
    do i = 1, repeat_count
      select case (sequence)
      case (1)
        call MPI_Comm_rank(MPI_COMM_WORLD, rank)
      case (2)
        call MPI_Allreduce(in, out, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
      case (3)
        call MPI_Send(in, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD)
        call MPI_Recv(out, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
      case default
        call MPI_Irecv(out, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, requests(1))
        call MPI_Isend(in, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, requests(2))
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      end select
    end do
  end subroutine
end program
