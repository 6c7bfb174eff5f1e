/* Deadlocks are reported with their cause, and there are no false positives. */
#include <pthread.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/rma/windows.h"
#include "tests/support/diagnosis.h"

/* Exceeds the latency of deadlock detection. */
enum { DELAY_US = 450000 };

static int receive_int(int source, int tag, MPI_Comm comm)
{
    return MPI_Recv(&(int){0}, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE);
}

static int send_int(int dest, int tag, MPI_Comm comm)
{
    return MPI_Send(&(int){0}, 1, MPI_INT, dest, tag, comm);
}

static int receive_in_cycle(void *)
{
    return_next_line_number();
    MPI_Recv(&(int){0}, 1, MPI_INT, (get_world_rank() + 1) % 3, 7, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    printf("not reached\n");
    return 0;
}

static void test_cycle_is_reported_with_source_lines(void **)
{
    struct mini_mpi_result result =
        run_and_capture(3, receive_in_cycle, nullptr, (struct mini_mpi_options){});
    assert_int_equal(result.ending, MINI_MPI_DEADLOCKED);
    assert_int_equal(result.status, 123);
    assert_int_equal(result.rank, -1);
    assert_report_contains(result.report, "deadlock", "cycle: rank 0 -> 1 -> 2 -> 0",
                           "rank 2: MPI_Recv at ", get_returned_location(&result, 2, __FILE__),
                           " from rank 0 with tag 7 on MPI_COMM_WORLD");
    mini_mpi_result_free(&result);
}

static int mismatch_tag_and_communicator(void *)
{
    MPI_Comm reversed_comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -get_world_rank(), &reversed_comm);
    MPI_Comm_set_name(reversed_comm, "reversed");
    MPI_Request requests[2];
    if (get_world_rank() == 0) {
        send_int(1, 8, MPI_COMM_WORLD);
        MPI_Irecv(&(int){0}, 1, MPI_INT, 1, 1, reversed_comm, &requests[0]);
        MPI_Issend(&(int){0}, 1, MPI_INT, 2, 3, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    if (get_world_rank() == 2)
        return MPI_Probe(MPI_ANY_SOURCE, 3, reversed_comm, MPI_STATUS_IGNORE);
    return receive_int(0, 9, MPI_COMM_WORLD);
}

static void test_near_misses_and_requests_are_listed(void **)
{
    assert_deadlocks(3, mismatch_tag_and_communicator, "rank 0: MPI_Waitall", "for MPI_Irecv at ",
                     "from rank 1 with tag 1 on reversed", "for MPI_Issend at ",
                     "to rank 2 with tag 3", "rank 1: MPI_Recv",
                     "near miss: a message from rank 0 with tag 8 on MPI_COMM_WORLD",
                     "only its tag differs", "rank 2: MPI_Probe", "from any rank",
                     "only its communicator differs");
}

static int deadlock_in_large_ring(void *)
{
    if (get_world_rank() == 13)
        send_int(14, 1, MPI_COMM_WORLD);
    return receive_int((get_world_rank() + 15) % 16, 0, MPI_COMM_WORLD);
}

static void test_only_equivalent_ranks_are_grouped(void **)
{
    assert_deadlocks(16, deadlock_in_large_ring, "rank 7: MPI_Recv",
                     "ranks 8-13,15, each with its own numbers; rank 8: MPI_Recv", "from rank 7 ",
                     "rank 14: MPI_Recv", "near miss");
}

static int wait_on_flush_and_partitions(void *)
{
    static char data[1 << 20];
    MPI_Comm unnamed;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &unnamed);
    if (get_world_rank() == 0) {
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(data, sizeof data, MPI_BYTE, 1, 4, MPI_COMM_WORLD);
        return MPI_Buffer_flush();
    }
    MPI_Precv_init(data, 2, 1, MPI_BYTE, 0, 5, unnamed, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void test_flush_partitions_and_unnamed_comm_are_described(void **)
{
    assert_deadlocks(
        2, wait_on_flush_and_partitions, "cycle: rank 0 -> 1 -> 0", "for MPI_Bsend at ",
        "to rank 1 with tag 4", "for MPI_Precv_init at ",
        "from rank 0 with tag 5 on a communicator of 2 ranks made by MPI_Comm_dup at ");
}

static int skip_barrier_on_one_rank(void *)
{
    /* Rank 0 first reports a wait for rank 1, and must update it when rank 1 arrives. */
    if (get_world_rank() == 1)
        usleep(250000);
    if (get_world_rank() != 2)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return pause();
}

static void test_skipped_barrier_reports_both_calls(void **)
{
    assert_deadlocks(6, skip_barrier_on_one_rank, "ranks 0-1,3-5: MPI_Barrier at ",
                     "on MPI_COMM_WORLD, waiting for rank 2", "rank 2: MPI_Finalize at ");
}

static void *wait_for_signal(void *unused)
{
    pause();
    return unused;
}

static void ignore_signal(int)
{
}

static int deadlock_with_idle_thread_and_timer(void *)
{
    pthread_create(&(pthread_t){0}, nullptr, wait_for_signal, nullptr);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, nullptr);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, nullptr);
    printf("unfinished line");
    MPI_Request request;
    if (get_world_rank() == 0)
        return receive_int(1, 0, MPI_COMM_WORLD);
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void test_idle_thread_and_timer_do_not_hide_deadlock(void **)
{
    struct mini_mpi_result result = run_and_capture(2, deadlock_with_idle_thread_and_timer, nullptr,
                                                    (struct mini_mpi_options){});
    assert_report_contains(result.report, "cycle: rank 0 -> 1 -> 0", "for MPI_Ibarrier at ",
                           "waiting for rank 0");
    for (int rank = 0; rank < 2; rank++)
        assert_string_equal(result.by_rank[rank].output.bytes, "unfinished line");
    mini_mpi_result_free(&result);
}

static int block_on_window(void *)
{
    static int exposed;
    MPI_Win win;
    MPI_Group world, target_group;
    /* Without CMA, the library starts a progress thread to serve the window. */
    deny_cma();
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, (int[]){2}, &target_group);
    if (get_world_rank() == 2)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (get_world_rank() == 0)
        return MPI_Win_start(target_group, 0, win);
    return get_world_rank() == 1 ? MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win)
                                 : MPI_Barrier(MPI_COMM_WORLD);
}

static void test_window_waits_are_described(void **)
{
    assert_deadlocks(3, block_on_window, "cycle: rank 0 -> 2 -> 0", "rank 0: MPI_Win_start",
                     "waiting for rank 2 to call MPI_Win_post", "rank 1: MPI_Win_lock",
                     "held exclusively");
}

static void *receive_tag_5(void *unused)
{
    receive_int(0, 5, MPI_COMM_SELF);
    return unused;
}

static int receive_on_all_threads(void *)
{
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &(int){0});
    pthread_create(&(pthread_t){0}, nullptr, receive_tag_5, nullptr);
    return receive_int(0, 6, MPI_COMM_SELF);
}

static void test_all_threads_blocked_is_deadlock(void **)
{
    assert_deadlocks(1, receive_on_all_threads, "rank 0 waits for itself",
                     "another thread: MPI_Recv");
}

/* Delays that are not deadlocks */

static void *send_after_delay(void *unused)
{
    usleep(DELAY_US);
    send_int(0, 0, MPI_COMM_SELF);
    return unused;
}

static int wait_for_delayed_thread(void *)
{
    pthread_t thread;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &(int){0});
    pthread_create(&thread, nullptr, send_after_delay, nullptr);
    receive_int(0, 0, MPI_COMM_SELF);
    return pthread_join(thread, nullptr);
}

static int wait_for_sleeping_rank(void *)
{
    if (get_world_rank() == 0)
        usleep(DELAY_US);
    return MPI_Barrier(MPI_COMM_WORLD);
}

static int wait_for_polling_rank(void *)
{
    for (double deadline = MPI_Wtime() + DELAY_US * 1e-6;
         get_world_rank() == 0 && MPI_Wtime() < deadline;)
        MPI_Iprobe(1, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    return MPI_Barrier(MPI_COMM_WORLD);
}

static int wait_for_delayed_session(void *)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int rank = get_world_rank();
    MPI_Finalize();
    if (rank == 0)
        usleep(DELAY_US);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "late", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
}

static void test_delayed_rank_is_not_deadlock(void **)
{
    const struct mini_mpi_options default_options = {};
    assert_job_passes(1, wait_for_delayed_thread, nullptr, default_options);
    assert_job_passes(3, wait_for_sleeping_rank, nullptr, default_options);
    assert_job_passes(2, wait_for_polling_rank, nullptr, default_options);
    assert_job_passes(2, wait_for_delayed_session, nullptr, default_options);
}

/* Timeouts */

static void raise_sigstop(int)
{
    raise(SIGSTOP);
}

static int stop_blocked_rank(void *)
{
    if (get_world_rank() == 0) {
        signal(SIGALRM, raise_sigstop);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 150000}}, nullptr);
    } else {
        usleep(200000);
    }
    return receive_int(1 - get_world_rank(), 0, MPI_COMM_WORLD);
}

static void test_stopped_rank_is_not_deadlock(void **)
{
    struct mini_mpi_result result =
        run_and_capture(2, stop_blocked_rank, nullptr, (struct mini_mpi_options){.timeout = 0.8});
    assert_int_equal(result.ending, MINI_MPI_TIMED_OUT);
    mini_mpi_result_free(&result);
}

static int hang_in_three_states(void *)
{
    MPI_Request request;
    if (get_world_rank() == 0)
        return receive_int(1, 2, MPI_COMM_WORLD);
    if (get_world_rank() == 2)
        return pause();
    MPI_Irecv(&(int){0}, 1, MPI_INT, 0, 4, MPI_COMM_WORLD, &request);
    for (int done = 0; !done; usleep(1000))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return 0;
}

static void test_timeout_reports_wait_states(void **)
{
    struct mini_mpi_result result =
        run_and_capture(3, hang_in_three_states, nullptr, (struct mini_mpi_options){.timeout = 1});
    assert_report_contains(result.report, "timeout", "cycle: rank 0 -> 1 -> 0",
                           "rank 0: MPI_Recv at ", "rank 1: polling with MPI_Test at ",
                           "from rank 0 with tag 4", "rank 2: running");
    mini_mpi_result_free(&result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cycle_is_reported_with_source_lines),
        cmocka_unit_test(test_near_misses_and_requests_are_listed),
        cmocka_unit_test(test_only_equivalent_ranks_are_grouped),
        cmocka_unit_test(test_flush_partitions_and_unnamed_comm_are_described),
        cmocka_unit_test(test_skipped_barrier_reports_both_calls),
        cmocka_unit_test(test_idle_thread_and_timer_do_not_hide_deadlock),
        cmocka_unit_test(test_window_waits_are_described),
        cmocka_unit_test(test_all_threads_blocked_is_deadlock),
        cmocka_unit_test(test_delayed_rank_is_not_deadlock),
        cmocka_unit_test(test_stopped_rank_is_not_deadlock),
        cmocka_unit_test(test_timeout_reports_wait_states),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
