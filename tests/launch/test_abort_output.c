/* An abnormal exit flushes buffered output and does not hang, whichever stdio locks are held. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "tests/support/diagnosis.h"

enum failure { ABORT, FATAL_ERROR, DEADLOCK, NORMAL_EXIT, FAILURE_COUNT };

struct scenario {
    void (*obstruct)(FILE *log);
    enum failure failure;
    int log_fd;
};

static void *read_line(void *stream)
{
    char line[8];
    return fgets(line, sizeof line, stream);
}

static FILE *open_pipe(int end, const char *mode)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    return fdopen(ends[end], mode);
}

/* Returns once the new thread owns the stream's lock. */
static void start_lock_owner(void *(*function)(void *stream), FILE *stream)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, nullptr, function, stream), 0);
    pthread_detach(thread);
    while (ftrylockfile(stream) == 0) {
        funlockfile(stream);
        usleep(1000);
    }
}

static void block_in_fgets(FILE *)
{
    start_lock_owner(read_line, open_pipe(0, "r"));
}

static void *hold_stream_lock(void *stream)
{
    flockfile(stream);
    pause();
    return nullptr;
}

static void lock_output_streams(FILE *log)
{
    start_lock_owner(hold_stream_lock, log);
    start_lock_owner(hold_stream_lock, stdout);
    start_lock_owner(hold_stream_lock, stderr);
}

static void *flush_all_streams(void *)
{
    fflush(nullptr);
    return nullptr;
}

/* fflush(NULL) visits the newest stream first, and blocks on the reader's with the list locked. */
static void lock_stream_list(FILE *log)
{
    block_in_fgets(log);
    FILE *marker = tmpfile();
    fputc('x', marker);
    pthread_create(&(pthread_t){0}, nullptr, flush_all_streams, nullptr);
    while (lseek(fileno(marker), 0, SEEK_CUR) == 0)
        usleep(1000);
}

static void fill_unread_pipe(FILE *)
{
    FILE *stream = open_pipe(1, "w");
    int capacity = fcntl(fileno(stream), F_GETPIPE_SZ);
    char *zeros = calloc(capacity, 1);
    assert_int_equal(write(fileno(stream), zeros, capacity), capacity);
    free(zeros);
    fputc('x', stream);
}

static void close_pipe_reader(FILE *)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    fputc('x', fdopen(ends[1], "w"));
}

static int write_and_fail(void *argument)
{
    const struct scenario *scenario = argument;
    FILE *log = fdopen(scenario->log_fd, "a");
    fputs("log;", log);
    fputs("no newline", stdout);
    scenario->obstruct(log);
    if (scenario->failure == ABORT)
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (scenario->failure == FATAL_ERROR)
        MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
    if (scenario->failure == DEADLOCK)
        MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return 0;
}

static void check_output_survives(void (*obstruct)(FILE *log), enum failure failure)
{
    static const int expected_status[] = {7, MPI_ERR_RANK, 123, 0};
    int rank_count = failure == DEADLOCK ? 3 : 1;
    FILE *log = tmpfile();
    struct scenario scenario = {obstruct, failure, fileno(log)};
    struct mini_mpi_result result =
        run_and_capture(rank_count, write_and_fail, &scenario, (struct mini_mpi_options){});
    assert_int_equal(result.status, expected_status[failure]);
    for (int rank = 0; rank < rank_count; rank++)
        assert_string_equal(result.by_rank[rank].output.bytes, "no newline");
    char text[32] = "";
    assert_true(pread(scenario.log_fd, text, sizeof text - 1, 0) > 0);
    assert_string_equal(text, failure == DEADLOCK ? "log;log;log;" : "log;");
    mini_mpi_result_free(&result);
    fclose(log);
}

static void test_thread_in_fgets(void **)
{
    for (enum failure failure = 0; failure < FAILURE_COUNT; failure++)
        check_output_survives(block_in_fgets, failure);
}

static void test_locked_output_streams(void **)
{
    for (enum failure failure = 0; failure < FAILURE_COUNT; failure++)
        check_output_survives(lock_output_streams, failure);
}

static void test_locked_stream_list(void **)
{
    for (enum failure failure = 0; failure < FAILURE_COUNT; failure++)
        check_output_survives(lock_stream_list, failure);
}

static void test_blocked_or_closed_reader(void **)
{
    check_output_survives(fill_unread_pipe, ABORT);
    check_output_survives(close_pipe_reader, ABORT);
}

static int return_success(void *)
{
    return 0;
}

static void test_caller_thread_in_fgets(void **)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    start_lock_owner(read_line, fdopen(ends[0], "r"));
    struct mini_mpi_result result =
        run_and_capture(1, return_success, nullptr, (struct mini_mpi_options){});
    assert_int_equal(result.ending, MINI_MPI_SUCCEEDED);
    mini_mpi_result_free(&result);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_thread_in_fgets),
        cmocka_unit_test(test_locked_output_streams),
        cmocka_unit_test(test_locked_stream_list),
        cmocka_unit_test(test_blocked_or_closed_reader),
        cmocka_unit_test(test_caller_thread_in_fgets),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
