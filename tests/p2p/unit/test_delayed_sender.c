/* A rendezvous completes while the sender is outside MPI, even if the receiver does not spin. */
#include <poll.h>
#include <unistd.h>

#include "shm/remote_copy/cma.h"
#include "shm/sync/backoff.h"
#include "tests/support/ranks.h"

enum { MESSAGE_BYTES = 1 << 20, ROUND_COUNT = 5, TIMEOUT_MS = 20000 };

static int arrival_pipe[2];

static void test_receiver_pulls_data_before_sleeping(void **)
{
    static char message[MESSAGE_BYTES];
    int rank = get_rank(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    int readable = cma_read(1 - rank, message, (uintptr_t)message, 1);
    MPI_Allreduce(MPI_IN_PLACE, &readable, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (!readable)
        skip();
    /* Disable spinning and yielding, as when an unrelated busy process shares the CPU. */
    wait_policy.spinning_disabled = true;
    wait_policy.throttle->penalty_deadline_ns = INT64_MAX;
    for (int round = 1; round <= ROUND_COUNT; round++) {
        char last = 0;
        if (rank == 1) {
            MPI_Recv(message, MESSAGE_BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            assert_int_equal(write(arrival_pipe[1], &message[MESSAGE_BYTES - 1], 1), 1);
            continue;
        }
        MPI_Request request;
        MPI_Isend(memset(message, round, MESSAGE_BYTES), MESSAGE_BYTES, MPI_CHAR, 1, 0,
                  MPI_COMM_WORLD, &request);
        assert_int_equal(poll(&(struct pollfd){arrival_pipe[0], POLLIN, 0}, 1, TIMEOUT_MS), 1);
        assert_int_equal(read(arrival_pipe[0], &last, 1), 1);
        assert_int_equal(last, round);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_receiver_pulls_data_before_sleeping, 2),
    };
    return pipe(arrival_pipe) || cmocka_run_group_tests(tests, nullptr, nullptr);
}
