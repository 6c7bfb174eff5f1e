/* MPI_Finalize as a barrier, and closed descriptors, in the ranks of mini_mpi_run. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/diagnosis.h"

enum { RANK_COUNT = 4 };

static int count_finalizing_ranks(void *argument)
{
    _Atomic int *entered_count = argument;
    if (get_world_rank() == 2)
        usleep(50000);
    ++*entered_count;
    MPI_Finalize();
    return *entered_count % RANK_COUNT;
}

static void test_finalize_waits_in_every_explored_run(void **)
{
    _Atomic int *entered_count = mmap(nullptr, sizeof *entered_count, PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_job_passes(RANK_COUNT, count_finalizing_ranks, entered_count,
                      (struct mini_mpi_options){});
    assert_job_passes(RANK_COUNT, count_finalizing_ranks, entered_count,
                      (struct mini_mpi_options){.explore = 3});
    assert_int_equal(*entered_count, 4 * RANK_COUNT);
    munmap(entered_count, sizeof *entered_count);
}

static int cancel_send_to_finalizing_rank(void *)
{
    if (get_world_rank() == 1)
        return 0;
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    usleep(50000);
    MPI_Issend(&(int){0}, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return !cancelled;
}

static void test_send_to_finalizing_rank_is_cancelled(void **)
{
    assert_job_passes(2, cancel_send_to_finalizing_rank, nullptr, (struct mini_mpi_options){});
}

static void *sleep_forever(void *argument)
{
    pause();
    return argument;
}

static int finalize_with_idle_thread(void *)
{
    if (get_world_rank() == 0)
        return MPI_Recv(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &(int){0});
    pthread_create(&(pthread_t){0}, nullptr, sleep_forever, nullptr);
    return MPI_Finalize();
}

static void test_idle_thread_does_not_hide_deadlock_in_finalize(void **)
{
    assert_deadlocks(2, finalize_with_idle_thread, "rank 0: MPI_Recv", "rank 1: MPI_Finalize at ",
                     "waiting for every rank");
}

static int return_data_after_closefrom(void *)
{
    closefrom(3);
    for (int i = 0; i < 16; i++)
        dup(STDOUT_FILENO);
    mini_mpi_hand_back("data", 4);
    return 0;
}

static void test_replaced_result_log_is_not_written(void **)
{
    struct mini_mpi_result result =
        run_and_capture(1, return_data_after_closefrom, nullptr, (struct mini_mpi_options){});
    assert_int_equal(result.by_rank[0].output.size, 0);
    assert_report(result, MINI_MPI_ABORTED,
                  (const char *[]){"replaced descriptor ", "mini_mpi_hand_back", nullptr});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_finalize_waits_in_every_explored_run),
        cmocka_unit_test(test_send_to_finalizing_rank_is_cancelled),
        cmocka_unit_test(test_idle_thread_does_not_hide_deadlock_in_finalize),
        cmocka_unit_test(test_replaced_result_log_is_not_written),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
