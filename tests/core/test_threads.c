/* MPI_THREAD_MULTIPLE on one endpoint. `make test-tsan` runs these under ThreadSanitizer too. */
#include <sched.h>
#include <string.h>

#include "tests/support/threads.h"

enum { THREAD_COUNT = 3 };

static void run_on_duplicated_comms(void (*work)(MPI_Comm comm, int index))
{
    MPI_Comm comms[THREAD_COUNT];
    init_thread_multiple();
    for (int i = 0; i < THREAD_COUNT; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    run_threads(work, comms, THREAD_COUNT);
}

static void exchange_and_duplicate(MPI_Comm comm, int index)
{
    for (int count = 1; count < 200000; count *= 3) {
        MPI_Comm copy;
        check_ring_shift(MPI_COMM_WORLD, count, index);
        MPI_Comm_dup(comm, &copy);
        assert_allreduce_sums_ranks(copy);
        MPI_Comm_free(&copy);
    }
}

static void test_threads_communicate_and_create_comms(void **)
{
    run_on_duplicated_comms(exchange_and_duplicate);
}

/* Each thread runs alone long enough to bias the lock, and another thread then revokes the bias. */
static void create_datatypes(MPI_Comm comm, int index)
{
    for (int i = 0; i < 20000; i++) {
        MPI_Datatype type;
        int size;
        MPI_Type_contiguous(i + index, MPI_CHAR, &type);
        if (i % 1500 == 0)
            check_ring_shift(comm, 1, 0);
        MPI_Type_size(type, &size);
        assert_int_equal(size, i + index);
        MPI_Type_free(&type);
        if (i % 500 == 0)
            sched_yield();
    }
}

static void test_lock_bias_moves_between_threads(void **)
{
    run_on_duplicated_comms(create_datatypes);
}

static MPI_Request generalized;

static void wait_or_complete_request(MPI_Comm, int index)
{
    if (index == 0) {
        MPI_Request request = generalized;
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        assert_true(request == MPI_REQUEST_NULL);
    } else if (index == 1) {
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, nullptr);
        MPI_Grequest_complete(generalized);
    }
}

static void test_completion_wakes_waiting_thread(void **)
{
    MPI_Grequest_start(nullptr, nullptr, nullptr, nullptr, &generalized);
    run_on_duplicated_comms(wait_or_complete_request);
}

enum { ROUND_COUNT = 20, CALLS_TO_BIAS_LOCK = 1100 };
static pthread_barrier_t round_barrier;

static void *send_after_barrier(void *unused)
{
    for (int round = 0; round < ROUND_COUNT; round++) {
        pthread_barrier_wait(&round_barrier);
        MPI_Send(&round, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    }
    return unused;
}

/* The bias owner keeps the lock while it spins or polls, but only until another thread needs it. */
static void test_waiting_bias_owner_releases_lock(void **)
{
    pthread_t sender;
    init_thread_multiple();
    pthread_barrier_init(&round_barrier, nullptr, 2);
    assert_int_equal(pthread_create(&sender, nullptr, send_after_barrier, nullptr), 0);
    for (int round = 0; round < ROUND_COUNT; round++) {
        int received = -1, done = 0;
        MPI_Request request;
        MPI_Irecv(&received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
        for (int i = 0; i < CALLS_TO_BIAS_LOCK; i++)
            get_rank(MPI_COMM_SELF);
        pthread_barrier_wait(&round_barrier);
        while (round % 2 && !done)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        assert_int_equal(received, round);
    }
    pthread_join(sender, nullptr);
}

static void *raise_first_error(void *unused)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(MPI_ERR_RANK, text, &length);
    assert_null(strstr(text, "last in"));
    MPI_Error_string(MPI_Send(nullptr, 0, MPI_INT, 7, 0, MPI_COMM_WORLD), text, &length);
    assert_non_null(strstr(text, "last in MPI_Send"));
    return unused;
}

static void test_new_thread_has_no_last_error(void **)
{
    init_thread_multiple();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, nullptr, raise_first_error, nullptr), 0);
        pthread_join(thread, nullptr);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_threads_communicate_and_create_comms, 1, 2, 3),
        mini_mpi_unit_test(test_lock_bias_moves_between_threads, 1, 2),
        mini_mpi_unit_test(test_completion_wakes_waiting_thread, 1),
        mini_mpi_unit_test(test_waiting_bias_owner_releases_lock, 1),
        mini_mpi_unit_test(test_new_thread_has_no_last_error, 1),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
