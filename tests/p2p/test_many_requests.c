/* Pending requests cost constant time each. At these counts, quadratic time exceeds the timeout. */
#include "tests/support/ranks.h"

#define WORLD MPI_COMM_WORLD

enum { REQUEST_COUNT = 200000, STRIDE = 7919, TOKEN_TAG = REQUEST_COUNT };

static MPI_Request requests[REQUEST_COUNT];
static int values[REQUEST_COUNT];

/* A permutation, since STRIDE is prime. */
static int permute_index(int index)
{
    return (int)((long)index * STRIDE % REQUEST_COUNT);
}

static void test_cancel_in_any_order(void **)
{
    for (int sending = 0; sending <= 1; sending++) {
        for (int i = 0; i < REQUEST_COUNT; i++)
            if (sending)
                MPI_Issend(&values[i], 1, MPI_INT, 0, i % 100, WORLD, &requests[i]);
            else
                MPI_Irecv(&values[i], 1, MPI_INT, 0, i % 100, WORLD, &requests[i]);
        int cancelled_count = 0, found;
        for (int i = 0; i < REQUEST_COUNT; i++) {
            MPI_Status status;
            int cancelled;
            MPI_Cancel(&requests[permute_index(i)]);
            MPI_Wait(&requests[permute_index(i)], &status);
            MPI_Test_cancelled(&status, &cancelled);
            cancelled_count += cancelled;
            /* Delivers the cancellation while the other messages are still unexpected. */
            MPI_Iprobe(0, TOKEN_TAG, WORLD, &found, MPI_STATUS_IGNORE);
        }
        assert_int_equal(cancelled_count, REQUEST_COUNT);
        MPI_Iprobe(0, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
        assert_false(found);
    }
}

static void test_started_partitioned_receives_are_not_polled(void **)
{
    static MPI_Request sends[REQUEST_COUNT];
    static int received[REQUEST_COUNT];
    for (int i = 0; i < REQUEST_COUNT; i++)
        MPI_Precv_init(&received[i], 1, 1, MPI_INT, 0, i, WORLD, MPI_INFO_NULL, &requests[i]);
    MPI_Startall(REQUEST_COUNT, requests);
    for (int i = 0; i < REQUEST_COUNT; i++) {
        int index = permute_index(i), found;
        values[index] = i + 1;
        MPI_Psend_init(&values[index], 1, 1, MPI_INT, 0, index, WORLD, MPI_INFO_NULL, &sends[i]);
        MPI_Start(&sends[i]);
        MPI_Pready(0, sends[i]);
        MPI_Iprobe(0, TOKEN_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(REQUEST_COUNT, requests, MPI_STATUSES_IGNORE);
    MPI_Waitall(REQUEST_COUNT, sends, MPI_STATUSES_IGNORE);
    assert_memory_equal(received, values, sizeof values);
    for (int i = 0; i < REQUEST_COUNT; i++) {
        MPI_Request_free(&requests[i]);
        MPI_Request_free(&sends[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_cancel_in_any_order, 1),
        mini_mpi_unit_test(test_started_partitioned_receives_are_not_polled, 1),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
