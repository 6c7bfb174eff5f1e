! Array sections with gaps in calls that use their buffers after they return. Needs 3 ranks.
module section_tests
  use mpi_f08
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD, self = MPI_COMM_SELF
  type(MPI_Datatype), parameter :: int = MPI_INTEGER
  integer :: rank
  integer, asynchronous :: source(6, 5, 4), actual(6, 5, 4)
  integer :: expected(6, 5, 4)
  type(MPI_Request) :: request, requests(2)

contains

  subroutine reset_arrays()
    integer :: i
    source = reshape([(1000 * i + rank, i = 1, size(source))], shape(source))
    actual = -1
    expected = -1
  end subroutine

  subroutine check_arrays(name)
    character(*), intent(in) :: name
    if (any(actual /= expected)) error stop name
    call reset_arrays()
  end subroutine

  ! The blocking call, for which the compiler copies the sections, gives the expected result.
  subroutine check_transfer(count, datatype)
    integer, intent(in) :: count
    type(MPI_Datatype), intent(in) :: datatype
    call MPI_Irecv(actual(2:5, 5:1:-2, :), count, datatype, 0, 0, self, requests(1))
    call MPI_Isend(source(6:1:-2, 2:, 4:1:-1), count, datatype, 0, 0, self, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call MPI_Sendrecv(source(6:1:-2, 2:, 4:1:-1), count, datatype, 0, 0, &
                      expected(2:5, 5:1:-2, :), count, datatype, 0, 0, self, MPI_STATUS_IGNORE)
    call check_arrays('point-to-point')
  end subroutine

  subroutine test_every_count_and_datatype()
    type(MPI_Datatype) :: types(7)
    integer(MPI_ADDRESS_KIND) :: lower_bound, extent
    integer :: i, count
    types(:3) = [int, MPI_2INTEGER, MPI_INTEGER8]
    call MPI_Type_contiguous(3, int, types(4))
    call MPI_Type_vector(3, 2, 4, int, types(5))
    call MPI_Type_create_subarray(2, [4, 3], [2, 2], [1, 1], MPI_ORDER_FORTRAN, int, types(6))
    call MPI_Type_create_struct(3, [1, 2, 1], [20_8, 0_8, 8_8], [MPI_REAL, int, types(4)], types(7))
    do i = 1, size(types)
      if (i > 3) call MPI_Type_commit(types(i))
      call MPI_Type_get_extent(types(i), lower_bound, extent)
      do count = 0, 48 * 4 / extent
        call check_transfer(count, types(i))
      end do
    end do
    do i = 4, size(types)
      call MPI_Type_free(types(i))
    end do
  end subroutine

  subroutine test_components_and_large_counts()
    type particle
      real(8) :: mass
      integer :: id
    end type
    type(particle), asynchronous, target :: particles(3)
    integer, pointer :: ids(:)
    type(MPI_Status) :: status
    integer :: count
    particles = particle(0.5, 0)
    call MPI_Irecv(particles%id, 3_MPI_COUNT_KIND, int, 0, 0, self, request)
    call MPI_Send([7, 8], 2, int, 0, 0, self)
    call MPI_Wait(request, status)
    call MPI_Get_count(status, int, count)
    if (count /= 2) error stop 'the count of a short message'
    ids => particles(3:1:-2)%id
    call MPI_Irecv(ids, 1, int, 0, 0, self, request)
    call MPI_Send(9, 1, int, 0, 0, self)
    call MPI_Wait(request, status)
    if (any(particles%id /= [7, 8, 9]) .or. any(particles%mass /= 0.5)) error stop 'components'
  end subroutine

  subroutine test_persistent()
    integer :: round
    call MPI_Recv_init(actual(1, :, :), 20, int, 0, 0, self, requests(1))
    call MPI_Allreduce_init(source(3, :, :), actual(2, :, :), 20, int, MPI_SUM, world, &
                            MPI_INFO_NULL, requests(2))
    do round = 1, 3
      source = source * round
      call MPI_Startall(2, requests)
      call MPI_Send(source(1, :, :), 20, int, 0, 0, self)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      expected(1, :, :) = source(1, :, :)
      call MPI_Allreduce(source(3, :, :), expected(2, :, :), 20, int, MPI_SUM, world)
      call check_arrays('persistent')
    end do
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
  end subroutine

  subroutine test_partitioned()
    logical :: has_arrived
    call MPI_Precv_init(actual(1:2, 1:4, 1), 4, 2_8, int, 0, 0, self, MPI_INFO_NULL, requests(1))
    call MPI_Psend_init(source(1, 1:2, :), 4, 2_8, int, 0, 0, self, MPI_INFO_NULL, requests(2))
    call MPI_Startall(2, requests)
    source = -source
    call MPI_Pready(3, requests(2))
    call MPI_Pready_range(1, 2, requests(2))
    call MPI_Pready_list(1, [0], requests(2))
    has_arrived = .false.
    do while (.not. has_arrived)
      call MPI_Parrived(requests(1), 3, has_arrived)
    end do
    if (any(actual(1:2, 4, 1) /= source(1, 1:2, 4))) error stop 'MPI_Parrived'
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    expected(1:2, 1:4, 1) = source(1, 1:2, :)
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
    call check_arrays('partitioned')
  end subroutine

  subroutine test_each_completion_call()
    integer :: method, index, count, indices(2)
    logical :: is_complete
    do method = 1, 6
      requests(1) = MPI_REQUEST_NULL
      actual(1, :, 1) = rank
      call MPI_Iallreduce(MPI_IN_PLACE, actual(1, :, 1), 4, int, MPI_SUM, world, requests(2))
      actual(1, 5, 1) = 99  ! in the section, but beyond the count
      is_complete = .false.
      do while (.not. is_complete)
        select case (method)
        case (1); call MPI_Test(requests(2), is_complete, MPI_STATUS_IGNORE)
        case (2); call MPI_Testall(2, requests, is_complete, MPI_STATUSES_IGNORE)
        case (3); call MPI_Testany(2, requests, index, is_complete, MPI_STATUS_IGNORE)
        case (4); call MPI_Request_get_status(requests(2), is_complete, MPI_STATUS_IGNORE)
        case (5); call MPI_Waitany(2, requests, index, MPI_STATUS_IGNORE)
        case (6); call MPI_Waitsome(2, requests, count, indices, MPI_STATUSES_IGNORE)
        end select
        is_complete = is_complete .or. method > 4
      end do
      expected(1, :, 1) = [3, 3, 3, 3, 99]
      call check_arrays('completion')
      call MPI_Wait(requests(2), MPI_STATUS_IGNORE)
      call check_arrays('a second copy after completion')
    end do
  end subroutine

  subroutine test_collectives()
    integer, parameter :: counts(3) = [1, 2, 3], displs(3) = [9, 0, 4], twos(3) = 2
    type(MPI_Datatype), parameter :: types(3) = int
    if (rank == 1) actual(2, :, :) = source(2, :, :)
    call MPI_Ibcast(actual(2, :, :), 20, int, 1, world, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    expected(2, :, :) = source(2, :, :) - rank + 1
    call check_arrays('MPI_Ibcast')

    call MPI_Igatherv(source(1, :, 1), rank + 1, int, actual(2:4, 5:1:-1, 2), counts, displs, int, &
                      0, world, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Gatherv(source(1, :, 1), rank + 1, int, expected(2:4, 5:1:-1, 2), counts, displs, int, &
                     0, world)
    call check_arrays('MPI_Igatherv')

    call MPI_Ialltoallw(source(1, :, :), twos, 4 * displs, types, actual(::2, :, 1), twos, &
                        4 * displs, types, world, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Alltoallw(source(1, :, :), twos, 4 * displs, types, expected(::2, :, 1), twos, &
                       4 * displs, types, world)
    call check_arrays('MPI_Ialltoallw')

    call MPI_Ireduce_scatter(source(1, :, :), actual(:, 1, 1), counts, int, MPI_MAX, world, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Reduce_scatter(source(1, :, :), expected(:, 1, 1), counts, int, MPI_MAX, world)
    call check_arrays('MPI_Ireduce_scatter')
  end subroutine

  subroutine test_one_sided()
    integer, asynchronous :: memory(20)
    type(MPI_Win) :: win
    integer :: next
    next = mod(rank + 1, 3)
    call MPI_Win_create(memory, 80_8, 4, MPI_INFO_NULL, world, win)
    call MPI_Win_fence(0, win)
    call MPI_Put(source(1, :, :), 20, int, next, 0_8, 20, int, win)
    call MPI_Win_fence(0, win)
    call MPI_Get_accumulate(source(2, :, :), 20, int, actual(1, :, :), 20, int, next, 0_8, 20, &
                            int, MPI_SUM, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(actual(2, :, :), 20, int, next, 0_8, 20, int, win)
    call MPI_Win_fence(0, win)
    call MPI_Win_free(win)
    expected(1, :, :) = source(1, :, :)
    expected(2, :, :) = source(1, :, :) + source(2, :, :)
    call check_arrays('one-sided')
  end subroutine

  subroutine test_files()
    type(MPI_File) :: file
    call MPI_File_open(world, 'sections.dat', &
                       MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
    call MPI_File_set_view(file, 80_8 * rank, int, int, 'external32', MPI_INFO_NULL)
    call MPI_File_iwrite(file, source(1, :, :), 20, int, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_File_iread_at(file, 0_8, actual(1, :, :), 20, int, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_File_read_at_all_begin(file, 0_8, actual(2, :, :), 20, int)
    call MPI_File_read_at_all_end(file, actual(2, :, :), MPI_STATUS_IGNORE)
    call MPI_File_close(file)
    expected(1, :, :) = source(1, :, :)
    expected(2, :, :) = source(1, :, :)
    call check_arrays('files')
  end subroutine
end module

! Also passes what older programs do: assumed-size arrays, and elements in place of arrays.
subroutine test_module_mpi(values)
  use mpi
  implicit none
  integer :: values(2, *)
  integer :: counts(2), request, ierror
  character(3), asynchronous :: words(2)
  if (.not. (MPI_SUBARRAYS_SUPPORTED .and. MPI_ASYNC_PROTECTS_NONBLOCKING)) error stop 'use mpi'
  counts = [2, 0]
  words = 'abc'
  call MPI_Igatherv([1, 2], 2, MPI_INTEGER, values, counts(1), counts(2), MPI_INTEGER, 0, &
                    MPI_COMM_SELF, request, ierror)
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  call MPI_Irecv(values(2, 2:3), 2, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
  call MPI_Send([3, 4], 2, MPI_INTEGER, 0, 0, MPI_COMM_SELF, ierror)
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  call MPI_Irecv(words(2:1:-1), 4, MPI_CHARACTER, 0, 0, MPI_COMM_SELF, request, ierror)
  call MPI_Send('wxyz', 4, MPI_CHARACTER, 0, 0, MPI_COMM_SELF, ierror)
  call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
  if (any(words /= ['zbc', 'wxy'])) error stop 'characters'
end subroutine

program sections
  use section_tests
  implicit none
  if (.not. (MPI_SUBARRAYS_SUPPORTED .and. MPI_ASYNC_PROTECTS_NONBLOCKING)) error stop 'mpi_f08'
  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  call reset_arrays()
  call test_every_count_and_datatype()
  call test_components_and_large_counts()
  call test_persistent()
  call test_partitioned()
  call test_each_completion_call()
  call test_collectives()
  call test_one_sided()
  call test_files()
  call test_module_mpi(actual)
  expected(:, 1, 1) = [1, 2, -1, 3, -1, 4]
  call check_arrays('use mpi')
  call MPI_Finalize()
end program
