/* mini_mpi_run: its results, and its isolation from the calling process. */
#include <dirent.h>
#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mini_mpi_cmocka.h"

static int get_world_rank(void)
{
    int rank = -1;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static int return_success(void *)
{
    return 0;
}

static int hand_back_rank_and_size(void *)
{
    int rank = get_world_rank(), size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    mini_mpi_hand_back(&rank, sizeof rank);
    mini_mpi_hand_back(&size, sizeof size);
    printf("out %d", rank);
    fprintf(stderr, "err %d\n", rank);
    return 0;
}

static void test_data_and_output_returned_per_rank(void **)
{
    struct mini_mpi_result result;
    const struct mini_mpi_options options = {.capture = 1, .quiet = 1};
    assert_int_equal(mini_mpi_run_with(5, hand_back_rank_and_size, nullptr, &options, &result), 0);
    assert_int_equal(result.ending, MINI_MPI_SUCCEEDED);
    assert_string_equal(result.report, "");
    for (int rank = 0; rank < 5; rank++) {
        assert_int_equal(result.by_rank[rank].data.size, 2 * sizeof(int));
        assert_memory_equal(result.by_rank[rank].data.bytes, ((int[]){rank, 5}), 2 * sizeof(int));
    }
    assert_string_equal(result.by_rank[3].output.bytes, "out 3");
    assert_string_equal(result.by_rank[4].errors.bytes, "err 4\n");
    mini_mpi_result_free(&result);
}

enum { LARGE_BYTES = 3 * 1024 * 1024 + 5 };

static int hand_back_large_data(void *bytes)
{
    mini_mpi_hand_back((char *)bytes + get_world_rank(), LARGE_BYTES);
    return 0;
}

static void test_large_results_are_not_interleaved(void **)
{
    static char bytes[LARGE_BYTES + 3];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i % 251);
    struct mini_mpi_result result;
    assert_int_equal(mini_mpi_run_with(3, hand_back_large_data, bytes, nullptr, &result), 0);
    for (int rank = 0; rank < 3; rank++) {
        assert_int_equal(result.by_rank[rank].data.size, LARGE_BYTES);
        assert_true(memcmp(result.by_rank[rank].data.bytes, bytes + rank, LARGE_BYTES) == 0);
    }
    mini_mpi_result_free(&result);
}

struct fault {
    enum { RETURNS, EXITS, ABORTS, RAISES } action;
    int value;
    enum mini_mpi_ending ending;
    int status;
    const char *report;
};

static int fail_on_rank_2(void *argument)
{
    const struct fault *fault = argument;
    while (get_world_rank() != 2)
        pause();
    mini_mpi_hand_back("so far", 6);
    if (fault->action == EXITS)
        exit(fault->value);
    if (fault->action == ABORTS)
        MPI_Abort(MPI_COMM_WORLD, fault->value);
    if (fault->action == RAISES)
        raise(fault->value);
    return fault->value;
}

static void test_result_reports_failed_rank_and_cause(void **)
{
    struct fault faults[] = {
        {RETURNS, 5, MINI_MPI_EXITED, 5, "rank 2 exited with status 5"},
        {RETURNS, 256, MINI_MPI_EXITED, 1, "rank 2 exited with status 1"},
        {EXITS, 0, MINI_MPI_EXITED, 1, "rank 2 exited without calling MPI_Finalize"},
        {ABORTS, 7, MINI_MPI_ABORTED, 7, "rank 2"},
        {RAISES, SIGKILL, MINI_MPI_KILLED, 128 + SIGKILL, "rank 2 was killed by signal 9"},
        /* cmocka has a handler for SIGFPE, which ranks must not inherit. */
        {RAISES, SIGFPE, MINI_MPI_KILLED, 128 + SIGFPE, "rank 2 was killed by signal 8"},
    };
    for (struct fault *fault = faults; fault < faults + sizeof faults / sizeof *faults; fault++) {
        struct mini_mpi_result result;
        assert_int_equal(mini_mpi_run_with(4, fail_on_rank_2, fault, nullptr, &result),
                         fault->status);
        assert_int_equal(result.ending, fault->ending);
        assert_int_equal(result.rank, 2);
        assert_int_equal(result.signal, fault->action == RAISES ? fault->value : 0);
        assert_non_null(strstr(result.report, fault->report));
        assert_string_equal(result.by_rank[2].data.bytes, "so far");
        mini_mpi_result_free(&result);
    }
}

static void expect_failure(int rank_count, int (*rank_main)(void *),
                           struct mini_mpi_options options, enum mini_mpi_ending ending,
                           const char *expected_report)
{
    struct mini_mpi_result result;
    int status = mini_mpi_run_with(rank_count, rank_main, nullptr, &options, &result);
    assert_int_equal(status, ending == MINI_MPI_TIMED_OUT ? 124 : 1);
    assert_int_equal(result.ending, ending);
    if (!strstr(result.report, expected_report))
        fail_msg("the report is: %s", result.report);
    mini_mpi_result_free(&result);
}

static void test_hanging_job_times_out(void **)
{
    expect_failure(2, fail_on_rank_2, (struct mini_mpi_options){.timeout = 0.05},
                   MINI_MPI_TIMED_OUT, "did not finish in 0.05 s");
}

static void test_invalid_arguments_are_named_in_report(void **)
{
    const struct mini_mpi_options defaults = {};
    expect_failure(0, return_success, defaults, MINI_MPI_BROKEN, "cannot start 0 ranks");
    expect_failure(4097, return_success, defaults, MINI_MPI_BROKEN, "from 1 to 4096");
    expect_failure(1, nullptr, defaults, MINI_MPI_BROKEN, "rank_main is NULL");
    expect_failure(1, return_success, (struct mini_mpi_options){.timeout = -1}, MINI_MPI_BROKEN,
                   "timeout is -1");
    expect_failure(2, return_success, (struct mini_mpi_options){.algo = "allreduce=rab9"},
                   MINI_MPI_BROKEN, "rab2");
    setenv("MINI_MPI_TIMOUT", "1", 1);
    expect_failure(2, return_success, defaults, MINI_MPI_BROKEN, "MINI_MPI_TIMEOUT,");
    unsetenv("MINI_MPI_TIMOUT");
}

static void test_nested_embedding_is_rejected(void **)
{
    expect_failure(2, return_success, (struct mini_mpi_options){}, MINI_MPI_BROKEN,
                   "already initialized");
}

static void test_explicit_init_and_finalize_in_rank(void **)
{
    assert_int_equal(MPI_Init(nullptr, nullptr), MPI_SUCCESS);
    assert_int_equal(MPI_Barrier(MPI_COMM_WORLD), MPI_SUCCESS);
    assert_int_equal(MPI_Finalize(), MPI_SUCCESS);
}

static int count_descriptors_and_mappings(void)
{
    int count = 0;
    DIR *descriptors = opendir("/proc/self/fd");
    while (descriptors && readdir(descriptors))
        count++;
    if (descriptors)
        closedir(descriptors);
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512]; maps && fgets(line, sizeof line, maps);)
        count += strstr(line, "memfd") != nullptr;
    if (maps)
        fclose(maps);
    return count;
}

static void test_repeated_jobs_leak_no_resources(void **)
{
    int before = count_descriptors_and_mappings();
    for (int job = 0; job < 100; job++)
        assert_int_equal(mini_mpi_run(1 + job % 4, return_success, nullptr), 0);
    assert_int_equal(count_descriptors_and_mappings(), before);
    assert_true(waitpid(-1, nullptr, WNOHANG) < 0 && errno == ECHILD);
}

static int return_status_3(void *)
{
    return 3;
}

static void test_caller_children_and_signals_unaffected(void **)
{
    const struct mini_mpi_options quiet = {.quiet = 1};
    pid_t child = fork();
    if (child == 0)
        _exit(42);
    assert_int_equal(mini_mpi_run_with(2, return_status_3, nullptr, &quiet, nullptr), 3);
    int wait_status;
    assert_int_equal(waitpid(child, &wait_status, 0), child);
    assert_int_equal(WEXITSTATUS(wait_status), 42);

    signal(SIGCHLD, SIG_IGN);
    assert_int_equal(mini_mpi_run_with(2, return_status_3, nullptr, &quiet, nullptr), 3);
    assert_true(signal(SIGCHLD, SIG_DFL) == SIG_IGN);
}

static FILE *log_file;

static void write_exit_line(void)
{
    if (log_file)
        fputs("exit handler\n", log_file);
}

static int register_exit_handler(void *)
{
    return get_world_rank() == 0 ? atexit(write_exit_line) : 0;
}

static void test_caller_buffers_and_exit_handlers_not_duplicated(void **)
{
    log_file = tmpfile();
    assert_non_null(log_file);
    atexit(write_exit_line);
    fputs("buffered\n", log_file);
    assert_int_equal(mini_mpi_run(3, register_exit_handler, nullptr), 0);
    char text[128] = "";
    assert_int_equal(fseek(log_file, 0, SEEK_SET), 0);
    assert_true(fread(text, 1, sizeof text - 1, log_file) > 0);
    assert_string_equal(text, "buffered\nexit handler\n");
    fclose(log_file);
    log_file = nullptr;
}

static void check_state(void **state)
{
    assert_int_equal(*(int *)*state, 42);
}

static void test_ranks_inherit_fixture_state(void **state)
{
    int value = 42;
    *state = &value;
    assert_on_ranks(check_state, state, 1, 3);
    *state = nullptr;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_data_and_output_returned_per_rank),
        cmocka_unit_test(test_large_results_are_not_interleaved),
        cmocka_unit_test(test_result_reports_failed_rank_and_cause),
        cmocka_unit_test(test_hanging_job_times_out),
        cmocka_unit_test(test_invalid_arguments_are_named_in_report),
        mini_mpi_unit_test(test_nested_embedding_is_rejected, 2),
        mini_mpi_unit_test(test_explicit_init_and_finalize_in_rank, MINI_MPI_MANY_SIZES),
        cmocka_unit_test(test_repeated_jobs_leak_no_resources),
        cmocka_unit_test(test_caller_children_and_signals_unaffected),
        cmocka_unit_test(test_caller_buffers_and_exit_handlers_not_duplicated),
        cmocka_unit_test(test_ranks_inherit_fixture_state),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
