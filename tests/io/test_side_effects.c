/* The side effects of a file access: timestamps, the file size, and interrupted system calls. */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "tests/io/files.h"
#include "tests/support/diagnosis.h"

enum { LARGE_BYTES = 32 << 20 };

static char data[LARGE_BYTES];

static void test_strided_overwrite_updates_mtime(void **)
{
    MPI_Datatype filetype = create_resized_type(64, MPI_BYTE, 128);
    MPI_File file = open_scratch_file();
    assert_ok(MPI_File_set_view(file, 0, MPI_BYTE, filetype, "native", MPI_INFO_NULL));
    for (int round = 0; round < 3; round++) {
        struct stat status;
        assert_int_equal(utimensat(AT_FDCWD, "scratch", (struct timespec[2]){}, 0), 0);
        assert_ok(MPI_File_write_at(file, 0, data, 65536, MPI_BYTE, MPI_STATUS_IGNORE));
        assert_int_equal(stat("scratch", &status), 0);
        assert_int_not_equal(status.st_mtime, 0);
    }
    assert_ok(MPI_File_close(&file));
    MPI_Type_free(&filetype);
}

static MPI_Offset seek_to_end(MPI_File file)
{
    MPI_Offset position;
    assert_ok(MPI_File_seek(file, 0, MPI_SEEK_END));
    assert_ok(MPI_File_get_position(file, &position));
    return position;
}

static void test_atomic_mode_hides_partial_size(void **)
{
    MPI_File file = open_scratch_file();
    assert_ok(MPI_File_set_atomicity(file, 1));
    for (int seeks = 0; seeks < 2; seeks++) {
        assert_ok(MPI_File_set_size(file, 0));
        if (get_world_rank() == 0)
            assert_ok(MPI_File_write_at(file, 0, data, LARGE_BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
        MPI_Offset size = 0;
        while (size == 0)
            size = seeks ? seek_to_end(file) : get_file_size(file);
        assert_int_equal(size, LARGE_BYTES);
    }
    assert_ok(MPI_File_close(&file));
}

static void wait_in_epoll(int epoll_fd, MPI_Request *request)
{
    for (int done = 0; !done; MPI_Test(request, &done, MPI_STATUS_IGNORE))
        assert_int_equal(epoll_wait(epoll_fd, &(struct epoll_event){}, 1, 20), 0);
}

/* Each round reopens the file, and so recreates the io_uring. */
static void test_background_io_does_not_interrupt_epoll_wait(void **)
{
    int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    for (int round = 1; round <= 2; round++) {
        MPI_Request request;
        MPI_File file = open_scratch_file();
        data[LARGE_BYTES - 1] = (char)round;
        assert_ok(MPI_File_iwrite_at(file, 0, data, LARGE_BYTES, MPI_BYTE, &request));
        wait_in_epoll(epoll_fd, &request);

        /* Evict the file, so that the read cannot finish within its call. */
        assert_ok(MPI_File_sync(file));
        int fd = open("scratch", O_RDONLY | O_CLOEXEC);
        assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
        close(fd);
        data[LARGE_BYTES - 1] = 0;
        assert_ok(MPI_File_iread_at(file, 0, data, LARGE_BYTES, MPI_BYTE, &request));
        wait_in_epoll(epoll_fd, &request);
        assert_int_equal(data[LARGE_BYTES - 1], round);
        assert_ok(MPI_File_close(&file));
    }
    close(epoll_fd);
}

static int deadlock_after_background_write(void *)
{
    MPI_Session session; /* raises the thread level to MPI_THREAD_MULTIPLE */
    MPI_Request request;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_File file = open_scratch_file();
    unlink("scratch");
    MPI_File_iwrite_at(file, 0, data, LARGE_BYTES, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void test_uring_thread_does_not_hide_deadlock(void **)
{
    assert_deadlocks(1, deadlock_after_background_write, "rank 0: MPI_Recv");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_strided_overwrite_updates_mtime, 1),
        mini_mpi_unit_test(test_atomic_mode_hides_partial_size, 2),
        mini_mpi_unit_test(test_background_io_does_not_interrupt_epoll_wait, 1),
        cmocka_unit_test(test_uring_thread_does_not_hide_deadlock),
    };
    return cmocka_run_group_tests(tests, enter_scratch_directory, leave_scratch_directory);
}
