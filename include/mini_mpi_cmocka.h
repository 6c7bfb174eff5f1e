/*
 * cmocka tests that run on several ranks:
 *
 *     static void test_sum(void **state) { ... MPI calls and cmocka's assertions ... }
 *
 *     const struct CMUnitTest tests[] = {
 *         mini_mpi_unit_test(test_sum, 4),
 *         mini_mpi_unit_test(test_sum, 1, 2, 3, 5, 8),
 *         mini_mpi_unit_test(test_sum, MINI_MPI_MANY_SIZES),
 *     };
 *
 * Each rank runs the function as a cmocka test, with cmocka's end-of-test checks. A failure on any
 * rank fails that one test, and the next test runs.
 */
#ifndef MINI_MPI_CMOCKA_H
#define MINI_MPI_CMOCKA_H

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "mini_mpi.h"
#include "mpi.h"

/* Powers of two, their neighbors and primes: the edge cases of collective algorithms. */
#define MINI_MPI_MANY_SIZES 1, 2, 3, 4, 5, 7, 8, 13

/* An entry for an array of tests, which runs `test` once for each rank count. *state is NULL. */
#define mini_mpi_unit_test(test, ...)                                                              \
    {#test, mini_mpi_cmocka_run_entry, NULL, NULL, &MINI_MPI_CMOCKA_CASE(test, NULL, __VA_ARGS__)}

/* mini_mpi_unit_test inside an ordinary test, which may have fixtures. Ranks inherit `state`. */
#define assert_on_ranks(test, state, ...)                                                          \
    mini_mpi_cmocka_run(&MINI_MPI_CMOCKA_CASE(test, state, __VA_ARGS__))

/* The rest of this header is internal. */

enum {
    MINI_MPI_CMOCKA_MAGIC = 0x6d70696d,
    MINI_MPI_CMOCKA_ABORT_STATUS = 128 + SIGABRT,
    MINI_MPI_CMOCKA_END_CHECK_STATUS = 76
};

/* A rank that skips appends this to its data and exits normally, so that other ranks continue. */
#define MINI_MPI_CMOCKA_SKIP_MARK "mini_mpi_cmocka: skipped"

struct mini_mpi_cmocka_case {
    int magic;
    void (*test)(void **state);
    void **state;
    const char *file;
    int line;
    int sizes[33]; /* ends with 0 */
};

#define MINI_MPI_CMOCKA_CASE(test, state, ...)                                                     \
    ((struct mini_mpi_cmocka_case){                                                                \
        MINI_MPI_CMOCKA_MAGIC, test, state, __FILE__, __LINE__, {__VA_ARGS__, 0}})

/* Strict ISO modes hide these. */
int setenv(const char *, const char *, int); /* NOLINT(readability-redundant-declaration) */
int unsetenv(const char *);                  /* NOLINT(readability-redundant-declaration) */

#ifdef stop
/* cmocka 2's stop() aborts under CMOCKA_TEST_ABORT, so on a rank it returns from the test. */
extern jmp_buf *mini_mpi_cmocka_stop_target;
__attribute__((weak, visibility("default"))) jmp_buf *mini_mpi_cmocka_stop_target;
#undef stop
#define stop() (mini_mpi_cmocka_stop_target ? longjmp(*mini_mpi_cmocka_stop_target, 1) : _stop())
#endif

/* On a rank */

struct mini_mpi_cmocka_rank_state {
    const struct mini_mpi_cmocka_case *test_case;
    int returned;
};

/* Both SIGABRT handlers exit, which avoids a core dump. */
static inline void mini_mpi_cmocka_handle_abort(int signal_number)
{
    (void)signal_number;
    _Exit(MINI_MPI_CMOCKA_ABORT_STATUS);
}

static inline void mini_mpi_cmocka_handle_end_check_abort(int signal_number)
{
    (void)signal_number;
    _Exit(MINI_MPI_CMOCKA_END_CHECK_STATUS);
}

/* cmocka catches these signals, but the job's report says more about a crash. */
static inline void mini_mpi_cmocka_reset_signals(void)
{
    const int numbers[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        signal(numbers[i], SIG_DFL);
    signal(SIGABRT, mini_mpi_cmocka_handle_abort);
}

static inline void mini_mpi_cmocka_finalize(void)
{
    int finalized;
    PMPI_Finalized(&finalized);
    if (!finalized && PMPI_Finalize() != MPI_SUCCESS)
        exit(EXIT_FAILURE);
}

static inline void mini_mpi_cmocka_call_test(const struct mini_mpi_cmocka_case *test_case)
{
    static void *no_state;
#ifdef stop
    static jmp_buf stop_target;
    mini_mpi_cmocka_stop_target = &stop_target;
    if (setjmp(stop_target))
        return;
#endif
    test_case->test(test_case->state ? test_case->state : &no_state);
}

static inline void mini_mpi_cmocka_run_body(void **state)
{
    struct mini_mpi_cmocka_rank_state *rank_state = *state;
    cmocka_set_message_output(CM_OUTPUT_STDOUT);
    mini_mpi_cmocka_reset_signals();
    mini_mpi_cmocka_call_test(rank_state->test_case);
    /* Before cmocka's checks, because attribute callbacks may still free blocks and call mocks. */
    mini_mpi_cmocka_finalize();
    rank_state->returned = 1;
    signal(SIGABRT, mini_mpi_cmocka_handle_end_check_abort);
}

/* The teardown, which only a pass or a skip reaches. It exits before cmocka prints a summary. */
static inline int mini_mpi_cmocka_exit_rank(void **state)
{
    const struct mini_mpi_cmocka_rank_state *rank_state = *state;
    mini_mpi_cmocka_reset_signals();
    if (!rank_state->returned) {
        MPI_Session session;
        mini_mpi_hand_back(MINI_MPI_CMOCKA_SKIP_MARK, sizeof MINI_MPI_CMOCKA_SKIP_MARK);
        /* While a session is open, --check does not report this rank's pending requests. */
        PMPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
        mini_mpi_cmocka_finalize();
        PMPI_Session_finalize(&session);
    }
    exit(EXIT_SUCCESS);
}

/* Only cmocka's runner can do the end-of-test checks, so each rank runs a group of one test. */
static inline int mini_mpi_cmocka_run_rank(void *test_case)
{
    struct mini_mpi_cmocka_rank_state rank_state = {test_case, 0};
    const struct CMUnitTest tests[] = {
        {"test", mini_mpi_cmocka_run_body, NULL, mini_mpi_cmocka_exit_rank, &rank_state}};
    /* A failure on any thread then prints its message and aborts. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    /* The caller's filters have been applied. cmocka 2 can replace a filter, but not clear it. */
    unsetenv("CMOCKA_TEST_FILTER");
    unsetenv("CMOCKA_SKIP_FILTER");
    cmocka_set_test_filter("*");
    cmocka_set_skip_filter("none");
    /* In this format, nothing is printed when a group or a test starts. */
    unsetenv("CMOCKA_MESSAGE_OUTPUT");
    cmocka_set_message_output(CM_OUTPUT_XML);
    cmocka_run_group_tests(tests, NULL, NULL);
    return EXIT_FAILURE; /* the test did not run */
}

/* In the caller */

/* Finds cmocka's "file:line: error: " in `text`, and cuts `text` after the file. */
static inline const char *mini_mpi_cmocka_parse_location(char *text, int *line)
{
    char *start = strstr(text, ": error: Failure!");
    if (!start)
        start = strstr(text, ": error: Could not get value");
    if (!start)
        return NULL;
    *start = '\0';
    char *colon = strrchr(text, ':');
    if (!colon)
        return NULL;
    *colon = '\0';
    *line = (int)strtol(colon + 1, NULL, 10);
    start = strrchr(text, '\n');
    start = start ? start + 1 : text;
    return strstr(start, "] --- ") ? strstr(start, "] --- ") + strlen("] --- ") : start;
}

/* Fails the calling test with the reason why the job failed. Frees `result`. */
static inline void mini_mpi_cmocka_fail_test(const struct mini_mpi_cmocka_case *test_case,
                                             int rank_count, struct mini_mpi_result *result)
{
    static char message[4096], file[1024];
    int line = test_case->line;
    int status = result->ending == MINI_MPI_EXITED && result->rank >= 0 ? result->status : 0;
    const char *failed_file = NULL;
    if (status == MINI_MPI_CMOCKA_ABORT_STATUS) {
        /* cmocka 1 prints failures to stderr, and cmocka 2 to stdout. */
        const struct mini_mpi_rank_result *rank = &result->by_rank[result->rank];
        const char *in_errors = mini_mpi_cmocka_parse_location(rank->errors.bytes, &line);
        failed_file =
            in_errors ? in_errors : mini_mpi_cmocka_parse_location(rank->output.bytes, &line);
        if (failed_file)
            fputc('\n', in_errors ? stderr : stdout); /* cmocka aborts in the middle of a line */
    }
    if (failed_file || status == MINI_MPI_CMOCKA_END_CHECK_STATUS)
        snprintf(message, sizeof message, "%s failed on rank %d of %d",
                 failed_file ? "an assertion" : "an end-of-test check", result->rank, rank_count);
    else
        snprintf(message, sizeof message, "on %d ranks: %s", rank_count, result->report);
    if (result->seed)
        snprintf(message + strlen(message), sizeof message - strlen(message),
                 "; replay it with MINI_MPI_SHUFFLE=%ld", result->seed);
    snprintf(file, sizeof file, "%s", failed_file ? failed_file : test_case->file);
    mini_mpi_result_free(result);
#ifdef stop /* cmocka 2, whose _assert_true appends "is not true" */
    cmocka_print_error("%s\n", message);
    _fail(file, line);
#else
    _assert_true(0, message, file, line);
#endif
}

static inline int mini_mpi_cmocka_has_skipped(const struct mini_mpi_result *result)
{
    const size_t size = sizeof MINI_MPI_CMOCKA_SKIP_MARK;
    for (int rank = 0; rank < result->ranks; rank++) {
        const struct mini_mpi_bytes *data = &result->by_rank[rank].data;
        if (data->size >= size &&
            memcmp(data->bytes + data->size - size, MINI_MPI_CMOCKA_SKIP_MARK, size) == 0)
            return 1;
    }
    return 0;
}

/* Whether the job failed as it does when a rank finalizes without making its part of a call. */
static inline int mini_mpi_cmocka_is_missing_rank(const struct mini_mpi_result *result)
{
    if (result->ending == MINI_MPI_ABORTED && strstr(result->report, "the ranks disagree"))
        return strstr(result->report, "its data was never read") ||
               strstr(result->report, " called MPI_Finalize");
    return result->ending == MINI_MPI_DEADLOCKED;
}

static inline void mini_mpi_cmocka_run(struct mini_mpi_cmocka_case *test_case)
{
    const struct mini_mpi_options options = {.capture = 1, .tag_output = 1};
    int passed_count = 0;
    assert_true(test_case->sizes[0] > 0);
    for (const int *size = test_case->sizes; *size; size++) {
        struct mini_mpi_result result;
        mini_mpi_run_with(*size, mini_mpi_cmocka_run_rank, test_case, &options, &result);
        int skipped = mini_mpi_cmocka_has_skipped(&result);
        /* A deadlock counts as a skip if a rank skipped, since other ranks may wait for it. */
        if (result.ending != MINI_MPI_SUCCEEDED &&
            !(skipped && mini_mpi_cmocka_is_missing_rank(&result)))
            mini_mpi_cmocka_fail_test(test_case, *size, &result);
        mini_mpi_result_free(&result);
        passed_count += !skipped;
    }
    if (!passed_count)
        _skip(test_case->file, test_case->line);
}

static inline void mini_mpi_cmocka_run_entry(void **state)
{
    if (*(const int *)*state != MINI_MPI_CMOCKA_MAGIC)
        fail_msg("%s", "a group's state replaces that of mini_mpi_unit_test; use assert_on_ranks");
    mini_mpi_cmocka_run(*state);
}

#endif
