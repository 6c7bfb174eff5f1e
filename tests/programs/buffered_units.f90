! Each rank leaves a record in the buffers of three units, then fails as argument 1 specifies.
program buffered_units
    use mpi_f08
    implicit none
    character(16) :: failure, name
    integer :: rank, unit, value

    call get_command_argument(1, failure)
    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    write (name, '(a, i0)') 'numbered', rank
    open (9, file=name, status='replace')
    write (name, '(a, i0)') 'newunit', rank
    open (newunit=unit, file=name, status='replace')
    write (9, '(a)') 'record'
    write (unit, '(a)') 'record'
    write (*, '(a)') 'record'
    if (index(failure, 'in-write') > 0) then
        write (9, '(i0)') fail_job()
    else
        value = fail_job()
    end if
contains
    integer function fail_job()
        fail_job = 0
        if (index(failure, 'abort') > 0) call MPI_Abort(MPI_COMM_WORLD, 7)
        if (index(failure, 'error') > 0) &
            call MPI_Send(fail_job, 1, MPI_INTEGER, 99, 0, MPI_COMM_WORLD)
        call MPI_Recv(fail_job, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &
                      MPI_STATUS_IGNORE)
    end function
end program
