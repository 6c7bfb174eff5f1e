/*
 * One wait on the requests of several endpoints reaches the deadlock detector, and still wakes. One
 * test of them never blocks.
 */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/diagnosis.h"
#include "tests/support/threads.h"

enum { ENDPOINT_COUNT = 2, SENDER_RANK = ENDPOINT_COUNT, DELAY_US = 400000 };

/* World rank 0 receives on two endpoints, and rank 1 sends to the first `*send_count` of them. */
static int wait_on_two_endpoints(void *send_count)
{
    MPI_Comm endpoints[ENDPOINT_COUNT];
    int endpoint_count = get_world_rank() == 0 ? ENDPOINT_COUNT : 1;
    init_thread_multiple();
    MPIX_Comm_create_endpoints(MPI_COMM_WORLD, endpoint_count, MPI_INFO_NULL, endpoints);
    if (get_world_rank() == 0) {
        MPI_Request requests[ENDPOINT_COUNT];
        for (int i = 0; i < ENDPOINT_COUNT; i++)
            MPI_Irecv(nullptr, 0, MPI_INT, SENDER_RANK, 7 + i, endpoints[i], &requests[i]);
        MPI_Waitall(ENDPOINT_COUNT, requests, MPI_STATUSES_IGNORE);
    } else {
        for (int i = 0; i < *(int *)send_count; i++) {
            usleep(DELAY_US);
            MPI_Send(nullptr, 0, MPI_INT, i, 7 + i, endpoints[0]);
        }
    }
    for (int i = 0; i < endpoint_count; i++)
        MPI_Comm_free(&endpoints[i]);
    return 0;
}

static void test_late_messages_wake_the_wait(void **)
{
    assert_job_passes(2, wait_on_two_endpoints, &(int){ENDPOINT_COUNT},
                      (struct mini_mpi_options){});
}

static void test_missing_message_is_reported_as_deadlock(void **)
{
    assert_report(run_and_capture(2, wait_on_two_endpoints, &(int){1}, (struct mini_mpi_options){}),
                  MINI_MPI_DEADLOCKED, (const char *[]){"MPI_Waitall", "with tag 8", nullptr});
}

static thread_local int clock_step_s, clock_offset_s;

/* Adds `clock_step_s` at each read, as if the thread were descheduled between any two reads. */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int result = syscall(SYS_clock_gettime, clock_id, tp);
    clock_offset_s += clock_step_s;
    tp->tv_sec += clock_offset_s;
    return result;
}

static void test_testall_returns_after_preemption(void **)
{
    MPI_Comm endpoints[ENDPOINT_COUNT];
    MPI_Request requests[ENDPOINT_COUNT];
    init_thread_multiple();
    MPIX_Comm_create_endpoints(MPI_COMM_SELF, ENDPOINT_COUNT, MPI_INFO_NULL, endpoints);
    for (int i = 0; i < ENDPOINT_COUNT; i++)
        MPI_Irecv(nullptr, 0, MPI_INT, i, 0, endpoints[i], &requests[i]);
    int is_complete = true;
    clock_step_s = 1;
    MPI_Testall(ENDPOINT_COUNT, requests, &is_complete, MPI_STATUSES_IGNORE);
    assert_int_not_equal(clock_offset_s, 0);
    clock_step_s = clock_offset_s = 0;
    assert_false(is_complete);
    for (int i = 0; i < ENDPOINT_COUNT; i++)
        MPI_Send(nullptr, 0, MPI_INT, i, 0, endpoints[i]);
    MPI_Waitall(ENDPOINT_COUNT, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < ENDPOINT_COUNT; i++)
        MPI_Comm_free(&endpoints[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_late_messages_wake_the_wait),
        cmocka_unit_test(test_missing_message_is_reported_as_deadlock),
        mini_mpi_unit_test(test_testall_returns_after_preemption, 1),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
