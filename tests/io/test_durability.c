/* When written data is sent to the device. The test interposes the two libc calls that do it. */
#include <errno.h>
#include <fcntl.h>

#include "tests/io/files.h"

enum { CREATE_MODE = MPI_MODE_CREATE | MPI_MODE_RDWR, MEBIBYTE = 1 << 20 };

static const char SYNC_KEY[] = "mini_mpi_sync_on_close";
static int sync_count, sync_errno;
static long writeback_bytes;

[[gnu::visibility("default")]] int fdatasync(int)
{
    sync_count++;
    errno = sync_errno;
    return sync_errno ? -1 : 0;
}

[[gnu::visibility("default")]] int sync_file_range(int, off_t, off_t count, unsigned flags)
{
    assert_int_equal(flags, SYNC_FILE_RANGE_WRITE);
    writeback_bytes += count;
    return 0;
}

static MPI_File open_with_hint(const char *value)
{
    MPI_File file;
    MPI_Info info = create_info(SYNC_KEY, value);
    assert_ok(MPI_File_open(MPI_COMM_WORLD, "data", CREATE_MODE, info, &file));
    MPI_Info_free(&info);
    return file;
}

static MPI_File write_on_last_rank(MPI_File file)
{
    if (get_world_rank() == get_world_size() - 1)
        assert_ok(MPI_File_write(file, INTS(7), 1, MPI_INT, MPI_STATUS_IGNORE));
    return file;
}

static void assert_close_syncs(MPI_File file, int expected_count)
{
    sync_count = 0;
    assert_ok(MPI_File_close(&file));
    MPI_Allreduce(MPI_IN_PLACE, &sync_count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    assert_int_equal(sync_count, expected_count);
}

static void test_close_syncs_only_unsynced_changes(void **)
{
    assert_close_syncs(open_file("data", CREATE_MODE), 0);
    assert_close_syncs(write_on_last_rank(open_file("data", CREATE_MODE)), 1);
    assert_close_syncs(open_file("data", MPI_MODE_RDONLY), 0);
    assert_close_syncs(write_on_last_rank(open_scratch_file()), 0);

    MPI_File file = write_on_last_rank(open_file("data", CREATE_MODE));
    assert_ok(MPI_File_sync(file));
    assert_close_syncs(file, 0);

    file = open_file("data", CREATE_MODE);
    assert_ok(MPI_File_set_size(file, 1));
    assert_close_syncs(file, 1);
}

static void test_close_syncs_mapped_and_nonblocking_writes(void **)
{
    static char data[32 * MEBIBYTE];
    MPI_Datatype filetype = create_resized_type(8, MPI_BYTE, 16);
    MPI_File file = open_file("data", CREATE_MODE);
    assert_ok(MPI_File_set_view(file, 0, MPI_BYTE, filetype, "native", MPI_INFO_NULL));
    assert_ok(MPI_File_write(file, data, 4096, MPI_BYTE, MPI_STATUS_IGNORE));
    assert_close_syncs(file, 1);
    MPI_Type_free(&filetype);

    MPI_Request request;
    file = open_file("data", CREATE_MODE);
    assert_ok(MPI_File_iwrite(file, data, sizeof data, MPI_BYTE, &request));
    MPI_Request_free(&request);
    assert_close_syncs(file, 1);
}

static void test_sync_failure_fails_close_on_all_ranks(void **)
{
    sync_errno = ENOSPC;
    MPI_File file = write_on_last_rank(open_file("data", CREATE_MODE));
    assert_fails(MPI_File_close(&file), MPI_ERR_NO_SPACE);
    sync_errno = EINVAL; /* the file system does not support syncing */
    assert_close_syncs(write_on_last_rank(open_file("data", CREATE_MODE)), 1);
}

static void test_hint_controls_sync(void **)
{
    assert_close_syncs(write_on_last_rank(open_with_hint("false")), 0);
    assert_close_syncs(write_on_last_rank(open_with_hint(get_world_rank() ? "true" : "false")), 1);

    MPI_Info info = create_info(SYNC_KEY, "false"), used;
    MPI_File file = write_on_last_rank(open_file("data", CREATE_MODE));
    assert_ok(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", info));
    MPI_File_get_info(file, &used);
    assert_info_has(used, SYNC_KEY, "false");
    MPI_Info_set(info, SYNC_KEY, "maybe");
    assert_fails(MPI_File_set_info(file, info), MPI_ERR_INFO_VALUE);
    MPI_Info_set(info, SYNC_KEY, "true");
    assert_ok(MPI_File_set_info(file, info));
    assert_close_syncs(file, 1);
    MPI_Info_free(&info);
}

static void check_default_is_no_sync(void **)
{
    assert_close_syncs(write_on_last_rank(open_file("data", CREATE_MODE)), 0);
    assert_close_syncs(write_on_last_rank(open_with_hint("true")), 1);
}

static void test_variable_sets_default_of_hint(void **)
{
    setenv("MINI_MPI_NO_SYNC_ON_CLOSE", "1", 1);
    assert_on_ranks(check_default_is_no_sync, nullptr, 2);
}

/* Closes `file`, after writing its first `total_bytes` in calls of `call_bytes`, three times. */
static long measure_writeback(MPI_File file, int total_bytes, int call_bytes)
{
    char *data = calloc(call_bytes, 1);
    writeback_bytes = 0;
    for (int offset = 0; offset < 3 * total_bytes; offset += call_bytes)
        assert_ok(MPI_File_write_at(file, offset % total_bytes, data, call_bytes, MPI_BYTE,
                                    MPI_STATUS_IGNORE));
    assert_ok(MPI_File_close(&file));
    free(data);
    return writeback_bytes;
}

static void test_writeback_starts_early_and_skips_overwrites(void **)
{
    enum { BYTES = 16 * MEBIBYTE };
    assert_int_equal(measure_writeback(open_file("data", CREATE_MODE), BYTES, BYTES), BYTES);
    assert_int_equal(measure_writeback(open_file("data", CREATE_MODE), BYTES, MEBIBYTE), BYTES);
    assert_int_equal(measure_writeback(open_with_hint("false"), BYTES, BYTES), 0);
    assert_int_equal(measure_writeback(open_scratch_file(), BYTES, BYTES), 0);
}

static int remove_test_files(void **state)
{
    unlink("data");
    return leave_scratch_directory(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_close_syncs_only_unsynced_changes, 1, 3),
        mini_mpi_unit_test(test_close_syncs_mapped_and_nonblocking_writes, 1),
        mini_mpi_unit_test(test_sync_failure_fails_close_on_all_ranks, 3),
        mini_mpi_unit_test(test_hint_controls_sync, 2),
        mini_mpi_unit_test(test_writeback_starts_early_and_skips_overwrites, 1),
        cmocka_unit_test(test_variable_sets_default_of_hint),
    };
    return cmocka_run_group_tests(tests, enter_scratch_directory, remove_test_files);
}
