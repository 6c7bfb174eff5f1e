/*
 * --check with many interleaved buffers pending. Comparing all pairs would overrun the timeout at
 * this size, and an overlap must still be found.
 */
#include "tests/support/diagnosis.h"

enum { COLUMN_COUNT = 60000, ROW_COUNT = 8 };

enum operation { RECEIVE, SEND_AND_RECEIVE, PUT_AND_GET };

struct scenario {
    enum operation operation;
    bool overlaps;
};

static int matrix[ROW_COUNT][COLUMN_COUNT], source[ROW_COUNT];

static void exchange_columns(const struct scenario *scenario, MPI_Datatype column)
{
    static MPI_Request requests[COLUMN_COUNT];
    bool sends_columns = scenario->operation == SEND_AND_RECEIVE;
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (sends_columns && i % 2)
            MPI_Isend(&matrix[0][i], 1, column, 0, 0, MPI_COMM_SELF, &requests[i]);
        else
            MPI_Irecv(&matrix[0][i], 1, column, 0, sends_columns, MPI_COMM_SELF, &requests[i]);
    if (scenario->overlaps)
        MPI_Recv(&matrix[3][1001], 1, MPI_INT, 0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (sends_columns && i % 2)
            MPI_Recv((int[ROW_COUNT]){}, ROW_COUNT, MPI_INT, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
        else
            MPI_Send(source, ROW_COUNT, MPI_INT, 0, sends_columns, MPI_COMM_SELF);
    MPI_Waitall(COLUMN_COUNT, requests, MPI_STATUSES_IGNORE);
}

static void access_columns(const struct scenario *scenario, MPI_Datatype column)
{
    static int target[COLUMN_COUNT][ROW_COUNT];
    MPI_Win win;
    MPI_Win_create(target, sizeof target, sizeof *target, MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (i % 2)
            MPI_Put(&matrix[0][i], 1, column, 0, i, ROW_COUNT, MPI_INT, win);
        else
            MPI_Get(&matrix[0][i], 1, column, 0, i, ROW_COUNT, MPI_INT, win);
    if (scenario->overlaps)
        MPI_Get(&matrix[3][1001], 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static int run_scenario(void *argument)
{
    const struct scenario *scenario = argument;
    MPI_Datatype column;
    MPI_Type_vector(ROW_COUNT, 1, COLUMN_COUNT, MPI_INT, &column);
    MPI_Type_commit(&column);
    (scenario->operation == PUT_AND_GET ? access_columns : exchange_columns)(scenario, column);
    return MPI_Type_free(&column);
}

static void check_operation(enum operation operation, const char *pending_call)
{
    const struct mini_mpi_options options = {.check = 1};
    assert_job_passes(1, run_scenario, &(struct scenario){operation, false}, options);
    char address[32];
    snprintf(address, sizeof address, "at %p) of ", (void *)&matrix[0][1001]);
    assert_report(run_and_capture(1, run_scenario, &(struct scenario){operation, true}, options),
                  MINI_MPI_ABORTED, (const char *[]){" overlaps ", address, pending_call, nullptr});
}

static void test_pending_column_receives(void **)
{
    check_operation(RECEIVE, "MPI_Irecv");
}

static void test_pending_column_sends(void **)
{
    check_operation(SEND_AND_RECEIVE, "MPI_Isend");
}

static void test_pending_one_sided_columns(void **)
{
    check_operation(PUT_AND_GET, "MPI_Put");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_pending_column_receives),
                                       cmocka_unit_test(test_pending_column_sends),
                                       cmocka_unit_test(test_pending_one_sided_columns)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
