/* For tests that run an erroneous program and check its diagnostic report. */
#pragma once

#include "tests/support/ranks.h"

static inline struct mini_mpi_result run_and_capture(int rank_count, int (*program)(void *),
                                                     void *argument,
                                                     struct mini_mpi_options options)
{
    struct mini_mpi_result result;
    options.capture = options.quiet = 1;
    if (options.timeout == 0)
        options.timeout = 30;
    mini_mpi_run_with(rank_count, program, argument, &options, &result);
    return result;
}

static inline void assert_job_passes(int rank_count, int (*program)(void *), void *argument,
                                     struct mini_mpi_options options)
{
    struct mini_mpi_result result = run_and_capture(rank_count, program, argument, options);
    for (int rank = 0; rank < rank_count; rank++)
        assert_string_equal(result.by_rank[rank].errors.bytes, "");
    assert_string_equal(result.report, "");
    mini_mpi_result_free(&result);
}

static inline void assert_contains_phrases(const char *report, const char *const *phrases)
{
    for (const char *rest = report; rest && *phrases; phrases++)
        if (!(rest = strstr(rest, *phrases)))
            fail_msg("expected \"%s\" next in:\n%s", *phrases, report);
}

/* Asserts that `report` contains the phrases, in the given order. */
#define assert_report_contains(report, ...)                                                        \
    assert_contains_phrases(report, (const char *[]){__VA_ARGS__, nullptr})

static inline void assert_report(struct mini_mpi_result result, enum mini_mpi_ending ending,
                                 const char *const *phrases)
{
    assert_contains_phrases(result.report, phrases);
    assert_int_equal(result.ending, ending);
    mini_mpi_result_free(&result);
}

#define assert_deadlocks(ranks, program, ...)                                                      \
    assert_report(run_and_capture(ranks, program, nullptr, (struct mini_mpi_options){}),           \
                  MINI_MPI_DEADLOCKED, (const char *[]){__VA_ARGS__, nullptr})

#define return_next_line_number() mini_mpi_hand_back(&(int){__LINE__ + 1}, sizeof(int))

/* The line from return_next_line_number on `rank`, as "file:line". Valid until the next call. */
static inline const char *get_returned_location(const struct mini_mpi_result *result, int rank,
                                                const char *file)
{
    static char text[256];
    assert_int_equal(result->by_rank[rank].data.size, sizeof(int));
    snprintf(text, sizeof text, "%s:%d", file, *(const int *)result->by_rank[rank].data.bytes);
    return text;
}
