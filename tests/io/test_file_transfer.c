/* Every method of file transfer, against a model, and with some system calls denied. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/io/files.h"
#include "tests/support/deny_syscalls.h"

enum access_form { INDEPENDENT, COLLECTIVE, NONBLOCKING, SPLIT, ACCESS_FORM_COUNT };

/*
 * The ranks' runs of `run_bytes` alternate in the file, with `gap_bytes` unused after each round.
 */
struct pattern {
    int run_bytes, gap_bytes, run_count;
    int memory_run_bytes; /* each is followed by as many unused bytes; 0: contiguous */
};

static const struct pattern patterns[] = {
    {8, 0, 5, 0},          {8, 3, 128, 4},       {3, 1, 40000, 0},     {512, 0, 5000, 8},
    {40, 70000, 100, 0},   {5000, 7, 100, 2000}, {200000, 1, 3, 1200}, {200000, 0, 10, 100000},
    {1500000, 0, 1, 1500}, {1500000, 0, 1, 10},  {3000, 9000, 750, 0},
};

enum { DISPLACEMENT = 13, UNTOUCHED = 0xee };

static int access_file(MPI_File file, enum access_form form, int writing, void *data, int count,
                       MPI_Datatype type, MPI_Status *status)
{
    MPI_Request request;
    switch (form) {
    case INDEPENDENT:
        return writing ? MPI_File_write_at(file, 0, data, count, type, status)
                       : MPI_File_read_at(file, 0, data, count, type, status);
    case COLLECTIVE:
        return writing ? MPI_File_write_at_all(file, 0, data, count, type, status)
                       : MPI_File_read_at_all(file, 0, data, count, type, status);
    case NONBLOCKING: {
        int error = writing ? MPI_File_iwrite_at(file, 0, data, count, type, &request)
                            : MPI_File_iread_at(file, 0, data, count, type, &request);
        return error ? error : MPI_Wait(&request, status);
    }
    default: {
        int error = writing ? MPI_File_write_at_all_begin(file, 0, data, count, type)
                            : MPI_File_read_at_all_begin(file, 0, data, count, type);
        return error     ? error
               : writing ? MPI_File_write_at_all_end(file, data, status)
                         : MPI_File_read_at_all_end(file, data, status);
    }
    }
}

/* Returns the byte expected at `offset` of the file, which is never 0 or UNTOUCHED. */
static unsigned char get_expected_byte(long offset)
{
    return 1 + (offset + (offset >> 7)) % 128;
}

static long get_period_bytes(const struct pattern *pattern)
{
    return (long)pattern->run_bytes * get_world_size() + pattern->gap_bytes;
}

static long get_memory_bytes(const struct pattern *pattern)
{
    return (long)pattern->run_bytes * pattern->run_count * (pattern->memory_run_bytes ? 2 : 1);
}

/* Fills `data` as a read from a file that ends at `end` would. Returns the number of bytes read. */
static long simulate_read(const struct pattern *pattern, long end, unsigned char *data)
{
    long bytes = 0, start = DISPLACEMENT + (long)get_world_rank() * pattern->run_bytes;
    memset(data, UNTOUCHED, get_memory_bytes(pattern));
    for (int i = 0, in_run = 0; i < pattern->run_count; i++, start += get_period_bytes(pattern))
        for (long offset = start; offset < start + pattern->run_bytes && offset < end; offset++) {
            *data++ = get_expected_byte(offset);
            bytes++;
            if (++in_run == pattern->memory_run_bytes) {
                data += in_run;
                in_run = 0;
            }
        }
    return bytes;
}

static void check_contents(const struct pattern *pattern, long size)
{
    unsigned char *actual = malloc(size), *expected = calloc(size, 1);
    long used = get_period_bytes(pattern) - pattern->gap_bytes;
    for (long start = DISPLACEMENT; start < size; start += get_period_bytes(pattern))
        for (long offset = start; offset < start + used; offset++)
            expected[offset] = get_expected_byte(offset);
    int fd = open("scratch", O_RDONLY);
    assert_int_equal(read(fd, actual, size), size);
    assert_int_equal(memcmp(actual, expected, size), 0);
    close(fd);
    free(actual);
    free(expected);
}

static void set_pattern_view(MPI_File file, const struct pattern *pattern)
{
    MPI_Datatype filetype =
        create_resized_type(pattern->run_bytes, MPI_BYTE, get_period_bytes(pattern));
    assert_ok(MPI_File_set_view(file, DISPLACEMENT + get_world_rank() * pattern->run_bytes,
                                MPI_BYTE, filetype, "native", MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

static void check_write_and_read(const struct pattern *pattern, enum access_form form)
{
    MPI_File file = open_scratch_file();
    set_pattern_view(file, pattern);
    int unit = pattern->memory_run_bytes ? pattern->memory_run_bytes : 1;
    MPI_Datatype type = create_resized_type(unit, MPI_BYTE, pattern->memory_run_bytes + unit);
    int count = pattern->run_bytes * pattern->run_count / unit;
    long size = DISPLACEMENT + get_period_bytes(pattern) * pattern->run_count - pattern->gap_bytes;
    unsigned char *expected = malloc(get_memory_bytes(pattern)),
                  *data = malloc(get_memory_bytes(pattern));

    MPI_Status status;
    long bytes = simulate_read(pattern, size, data);
    assert_ok(access_file(file, form, 1, data, count, type, &status));
    assert_int_equal(get_status_count(&status, MPI_BYTE), bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    assert_int_equal(get_file_size(file), size);
    if (get_world_rank() == 0)
        check_contents(pattern, size);

    const long ends[] = {size, DISPLACEMENT +
                                   get_period_bytes(pattern) * (pattern->run_count * 2 / 3) + 2};
    for (int i = 0; i < 2; i++) {
        assert_ok(MPI_File_set_size(file, ends[i]));
        memset(data, UNTOUCHED, get_memory_bytes(pattern));
        assert_ok(access_file(file, form, 0, data, count, type, &status));
        assert_int_equal(get_status_count(&status, MPI_BYTE),
                         simulate_read(pattern, ends[i], expected));
        assert_int_equal(memcmp(data, expected, get_memory_bytes(pattern)), 0);
    }
    assert_ok(MPI_File_close(&file));
    MPI_Type_free(&type);
    free(data);
    free(expected);
}

/* Each pattern runs with one blocking and one nonblocking form. */
static void test_patterns_match_model(void **)
{
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        for (enum access_form form = (i + get_world_size()) % 2; form < ACCESS_FORM_COUNT;
             form += 2)
            check_write_and_read(&patterns[i], form);
}

static void test_patterns_without_io_uring(void **state)
{
    deny_syscall(get_world_rank() ? SYS_io_uring_enter : SYS_io_uring_setup, EPERM);
    deny_syscall(SYS_fallocate, EOPNOTSUPP);
    test_patterns_match_model(state);
}

static void test_patterns_without_madv_populate(void **)
{
    deny_syscall(SYS_madvise, EINVAL);
    check_write_and_read(&(struct pattern){512, 3, 1000, 8}, COLLECTIVE);
    check_write_and_read(&(struct pattern){512, 3, 1000, 0}, NONBLOCKING);
}

enum { LARGE_BYTES = 1 << 20 };
static char large_buffer[LARGE_BYTES];

static void assert_every_write_fails(MPI_File file, int error_class)
{
    for (int run = 8; run <= LARGE_BYTES; run *= 64) {
        set_pattern_view(file, &(struct pattern){.run_bytes = run, .gap_bytes = run});
        for (enum access_form form = 0; form < ACCESS_FORM_COUNT; form++)
            assert_fails(
                access_file(file, form, 1, large_buffer, LARGE_BYTES, MPI_BYTE, MPI_STATUS_IGNORE),
                error_class);
    }
}

static void test_full_disk_fails_write(void **)
{
    MPI_File file = open_file("/dev/full", MPI_MODE_WRONLY);
    assert_every_write_fails(file, MPI_ERR_NO_SPACE);
    MPI_Request request;
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    assert_ok(MPI_File_iwrite(file, large_buffer, LARGE_BYTES, MPI_BYTE, &request));
    MPI_Request_free(&request);
    assert_fails(MPI_File_close(&file), MPI_ERR_NO_SPACE);
}

/* Without io_uring, the write fails before its request is freed. */
static void test_full_disk_fails_write_without_io_uring(void **state)
{
    deny_syscall(SYS_io_uring_setup, ENOSYS);
    test_full_disk_fails_write(state);
}

static void test_file_size_limit_fails_write(void **)
{
    MPI_File before = open_scratch_file();
    struct rlimit limit, old;
    getrlimit(RLIMIT_FSIZE, &old);
    MPI_File after = open_file("scratch", MPI_MODE_RDWR);
    assert_ok(MPI_File_close(&after)); /* the arena has now reached its final size */
    limit = (struct rlimit){LARGE_BYTES / 2, old.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);

    /* A limit that was set before MPI_File_open raises no signal. */
    after = open_file("scratch", MPI_MODE_RDWR);
    assert_every_write_fails(after, MPI_ERR_QUOTA);
    assert_fails(MPI_File_preallocate(after, LARGE_BYTES), MPI_ERR_QUOTA);
    /* A limit that was set later causes a short write, and the next write fails. */
    signal(SIGXFSZ, SIG_IGN);
    assert_every_write_fails(before, MPI_ERR_QUOTA);
    setrlimit(RLIMIT_FSIZE, &old);
    assert_ok(MPI_File_close(&after));
    assert_ok(MPI_File_close(&before));
}

/* More requests than the io_uring holds. Half are freed, and MPI_File_close completes those. */
static void test_many_requests_complete(void **)
{
    enum { REQUEST_COUNT = 300, BYTES = 1 << 16 };
    for (int i = 0; i < LARGE_BYTES; i++)
        large_buffer[i] = (char)get_expected_byte(i);
    MPI_File file = open_file("scratch", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    MPI_Request requests[REQUEST_COUNT];
    for (int i = 0; i < REQUEST_COUNT; i++)
        assert_ok(MPI_File_iwrite(file, large_buffer + i, BYTES, MPI_BYTE, &requests[i]));
    assert_ok(MPI_Waitall(REQUEST_COUNT / 2, requests, MPI_STATUSES_IGNORE));
    for (int i = REQUEST_COUNT / 2; i < REQUEST_COUNT; i++)
        assert_ok(MPI_Request_free(&requests[i]));
    assert_ok(MPI_File_close(&file));

    file = open_scratch_file();
    static char data[BYTES];
    for (int i = 0; i < REQUEST_COUNT; i++) {
        assert_ok(MPI_File_read(file, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
        assert_int_equal(memcmp(data, large_buffer + i, BYTES), 0);
    }
    assert_ok(MPI_File_close(&file));
}

/* The write is long enough for both ranks to stop spinning and sleep. Both must wake up. */
static void test_write_completion_wakes_rank(void **)
{
    enum { BYTES = 64 << 20 };
    MPI_File file = open_scratch_file();
    if (get_world_rank() == 0) {
        char *data = calloc(BYTES, 1);
        assert_ok(access_file(file, NONBLOCKING, 1, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
        free(data);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    assert_int_equal(get_file_size(file), BYTES);
    assert_ok(MPI_File_close(&file));
}

enum { THREAD_COUNT = 4, THREAD_BYTES = LARGE_BYTES / THREAD_COUNT };
static MPI_File threads_file;

static void *rewrite_thread_range(void *argument)
{
    char *own = argument, *data = malloc(THREAD_BYTES);
    MPI_Request request;
    for (int round = 1; round <= 20; round++) {
        memset(own, round + (int)((own - large_buffer) / THREAD_BYTES), THREAD_BYTES);
        assert_ok(MPI_File_write_at(threads_file, own - large_buffer, own, THREAD_BYTES, MPI_BYTE,
                                    MPI_STATUS_IGNORE));
        assert_ok(MPI_File_iread_at(threads_file, own - large_buffer, data, THREAD_BYTES, MPI_BYTE,
                                    &request));
        assert_ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
        assert_int_equal(memcmp(data, own, THREAD_BYTES), 0);
    }
    free(data);
    return nullptr;
}

static void test_threads_share_file(void **)
{
    int provided;
    assert_ok(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided));
    assert_int_equal(provided, MPI_THREAD_MULTIPLE);
    threads_file = open_scratch_file();
    for (int run = 64; run <= THREAD_BYTES; run *= 64) {
        pthread_t threads[THREAD_COUNT];
        set_pattern_view(threads_file, &(struct pattern){.run_bytes = run});
        assert_ok(MPI_File_set_atomicity(threads_file, run == 4096));
        for (int i = 0; i < THREAD_COUNT; i++)
            assert_int_equal(pthread_create(&threads[i], nullptr, rewrite_thread_range,
                                            large_buffer + i * THREAD_BYTES),
                             0);
        for (int i = 0; i < THREAD_COUNT; i++)
            pthread_join(threads[i], nullptr);
    }
    assert_ok(MPI_File_close(&threads_file));
    MPI_Finalize();
}

/* Clusters of short runs, a terabyte apart, must not be treated as one range. */
static void test_sparse_view_allocates_only_its_data(void **)
{
    enum { RUN_COUNT = 1000 };
    MPI_Datatype cluster;
    MPI_Type_vector(RUN_COUNT, 1, 2, MPI_INT, &cluster);
    MPI_Datatype filetype = create_resized_type(1, cluster, 1L << 40);
    MPI_File file = open_scratch_file();
    MPI_File_set_view(file, 0, MPI_INT, filetype, "native", MPI_INFO_NULL);
    int values[3 * RUN_COUNT], read_back[3 * RUN_COUNT];
    for (int i = 0; i < 3 * RUN_COUNT; i++)
        values[i] = i;
    assert_ok(MPI_File_write(file, values, 3 * RUN_COUNT, MPI_INT, MPI_STATUS_IGNORE));
    assert_ok(MPI_File_read_at(file, 0, read_back, 3 * RUN_COUNT, MPI_INT, MPI_STATUS_IGNORE));
    assert_memory_equal(values, read_back, sizeof values);
    struct stat file_status;
    assert_int_equal(stat("scratch", &file_status), 0);
    assert_in_range(file_status.st_blocks * 512, 0, 16 << 20);
    assert_ok(MPI_File_close(&file));
    MPI_Type_free(&filetype);
    MPI_Type_free(&cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_patterns_match_model, 1, 3),
        mini_mpi_unit_test(test_patterns_without_io_uring, 2),
        mini_mpi_unit_test(test_patterns_without_madv_populate, 2),
        mini_mpi_unit_test(test_full_disk_fails_write, 2),
        mini_mpi_unit_test(test_full_disk_fails_write_without_io_uring, 1),
        mini_mpi_unit_test(test_file_size_limit_fails_write, 2),
        mini_mpi_unit_test(test_many_requests_complete, 1),
        mini_mpi_unit_test(test_write_completion_wakes_rank, 2),
        mini_mpi_unit_test(test_threads_share_file, 2),
        mini_mpi_unit_test(test_sparse_view_allocates_only_its_data, 1),
    };
    return cmocka_run_group_tests(tests, enter_scratch_directory, leave_scratch_directory);
}
