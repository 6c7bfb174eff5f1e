/* Threads as ranks. `make test-tsan` runs these under ThreadSanitizer too. */
#include <string.h>
#include <unistd.h>

#include "tests/support/threads.h"

/* ThreadSanitizer cannot see ordering by another process, and runs a thread that never blocks. */
#ifdef __SANITIZE_THREAD__
#define SIZES 1
#else
#define SIZES 1, 2, 3
#endif

enum { LARGE_COUNT = 100000 };

/* Processes 0, 1 and 2 have 3, 1 and 2 endpoints. */
static int get_endpoint_count(int process)
{
    return (process + 2) % 3 + 1;
}

static void run_on_endpoints(void (*work)(MPI_Comm comm, int index))
{
    MPI_Comm comms[MAX_THREADS];
    int count = get_endpoint_count(get_rank(MPI_COMM_WORLD));
    MPIX_Comm_create_endpoints(MPI_COMM_WORLD, count, MPI_INFO_NULL, comms);
    run_threads(work, comms, count);
}

/* A test whose body runs on every endpoint. */
#define ENDPOINT_TEST(name)                                                                        \
    static void name##_body(MPI_Comm comm, int index);                                             \
    static void name(void **)                                                                      \
    {                                                                                              \
        init_thread_multiple();                                                                    \
        run_on_endpoints(name##_body);                                                             \
    }                                                                                              \
    static void name##_body(MPI_Comm comm, [[maybe_unused]] int index)

ENDPOINT_TEST(test_ranks_follow_parent_order)
{
    int before = 0, all = 0;
    for (int process = 0; process < get_size(MPI_COMM_WORLD); process++) {
        before += process < get_rank(MPI_COMM_WORLD) ? get_endpoint_count(process) : 0;
        all += get_endpoint_count(process);
    }
    assert_int_equal(get_rank(comm), before + index);
    assert_int_equal(get_size(comm), all);
}

ENDPOINT_TEST(test_messages_of_every_size)
{
    for (int i = 0; i < 1500; i++)
        check_ring_shift(comm, i % 12, i);
    for (int count = 1; count < 4 * LARGE_COUNT; count *= 3)
        check_ring_shift(comm, count, 0);
    int rank = get_rank(comm), size = get_size(comm), value;
    MPI_Message message;
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 1, comm);
    MPI_Mprobe(MPI_ANY_SOURCE, 1, comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    assert_int_equal(value, (rank + size - 1) % size);
}

ENDPOINT_TEST(test_blocking_nonblocking_and_persistent_collectives)
{
    int rank = get_rank(comm), size = get_size(comm);
    int *in = calloc(2 * LARGE_COUNT, sizeof *in), *out = in + LARGE_COUNT;
    for (int i = 0; i < LARGE_COUNT; i++)
        in[i] = i + rank;
    MPI_Request request;
    MPI_Iallreduce(in, out, LARGE_COUNT, MPI_INT, MPI_MAX, comm, &request);
    assert_allreduce_sums_ranks(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_int_equal(out[LARGE_COUNT - 1], LARGE_COUNT - 1 + size - 1);
    MPI_Alltoall_init(in, 1, MPI_INT, out, 1, MPI_INT, comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    for (int source = 0; source < size; source++)
        assert_int_equal(out[source], rank + source);
    MPI_Bcast(in, LARGE_COUNT, MPI_INT, size - 1, comm);
    assert_int_equal(in[LARGE_COUNT - 1], LARGE_COUNT - 1 + size - 1);
    free(in);
}

ENDPOINT_TEST(test_constructors_on_endpoints)
{
    int rank = get_rank(comm), size = get_size(comm);
    MPI_Comm children[6];
    MPI_Group group;
    MPI_Request request;
    MPI_Comm_idup(comm, &children[0], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_split(comm, rank % 2, rank, &children[1]);
    assert_int_equal(get_size(children[1]), (size + 1 - rank % 2) / 2);
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &children[2]);
    MPI_Comm_group(comm, &group);
    MPI_Comm_create_group(comm, group, 0, &children[3]);
    MPI_Group_free(&group);
    MPI_Intercomm_create(children[1], 0, comm, 1 - rank % 2, 0, &children[4]);
    MPI_Intercomm_merge(children[4], rank % 2, &children[5]);
    MPI_Comm_free(&children[4]);
    MPIX_Comm_create_endpoints(comm, 1, MPI_INFO_NULL, &children[4]);
    for (int i = 0; i < 6; i++) {
        assert_true(i == 1 || get_size(children[i]) == size);
        assert_allreduce_sums_ranks(children[i]);
        check_ring_shift(children[i], 1, 0);
        MPI_Comm_free(&children[i]);
    }
}

ENDPOINT_TEST(test_windows_address_per_thread_memory)
{
    int rank = get_rank(comm), size = get_size(comm), own[64] = {rank}, ones[63], received;
    for (int i = 0; i < 63; i++)
        ones[i] = 1;
    MPI_Win win;
    MPI_Request request;
    MPI_Win_create(own, sizeof own, sizeof *own, MPI_INFO_NULL, comm, &win);
    MPI_Win_lock_all(0, win);
    for (int target = 0; target < size; target++) {
        MPI_Rget(&received, 1, MPI_INT, target, 0, 1, MPI_INT, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        assert_int_equal(received, target);
        for (int i = 0; i < 50; i++)
            MPI_Accumulate(ones, 63, MPI_INT, target, 1, 63, MPI_INT, MPI_SUM, win);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_fence(0, win);
    MPI_Get(&received, 1, MPI_INT, (rank + 1) % size, 63, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    assert_int_equal(received, 50 * size);
    MPI_Win_free(&win);
}

static MPI_Datatype strided_type;
static MPI_Op strided_sum_op;

static void add_first_and_third(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int size;
    MPI_Type_size(*type, &size);
    for (int i = 0; i < *count * 3 && size == 2 * sizeof(int); i += 1 + (i % 3 == 0))
        ((int *)inout)[i] += ((int *)in)[i];
}

static void use_shared_objects(MPI_Comm comm, [[maybe_unused]] int index)
{
    int rank = get_rank(comm), size = get_size(comm);
    /* Enough iterations for this thread to become the bias owner of the lock. */
    for (int i = 0; i < 400; i++) {
        int in[3] = {1, 0, i}, out[3] = {};
        MPI_Datatype own;
        MPI_Request requests[2];
        MPI_Type_dup(strided_type, &own);
        MPI_Irecv(out, 1, own, MPI_ANY_SOURCE, 0, comm, &requests[0]);
        MPI_Type_free(&own);
        MPI_Issend(in, 1, strided_type, (rank + 1) % size, 0, comm, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        assert_int_equal(out[2], i);
        MPI_Allreduce(in, out, 1, strided_type, strided_sum_op, comm);
        assert_int_equal(out[2], i * size);
    }
    int *data = calloc(LARGE_COUNT, sizeof *data);
    data[LARGE_COUNT - 1] = rank;
    MPI_Bsend(data, LARGE_COUNT, MPI_INT, (rank + 1) % size, 0, comm);
    MPI_Recv(data, LARGE_COUNT, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    assert_int_equal(data[LARGE_COUNT - 1], (rank + size - 1) % size);
    MPI_Barrier(comm);
    free(data);
}

static void test_endpoints_share_types_ops_and_send_buffer(void **)
{
    init_thread_multiple();
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided_type);
    MPI_Type_commit(&strided_type);
    MPI_Op_create(add_first_and_third, 1, &strided_sum_op);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    run_on_endpoints(use_shared_objects);
    MPI_Type_free(&strided_type);
    MPI_Op_free(&strided_sum_op);
}

/* The receive buffer is strided, so the transfer needs progress from the sender. */
static void bsend_to_last_rank(MPI_Comm comm, [[maybe_unused]] int index)
{
    static int data[2 * LARGE_COUNT];
    MPI_Datatype strided;
    if (get_rank(comm) == 0) {
        data[LARGE_COUNT - 1] = 5;
        MPI_Bsend(data, LARGE_COUNT, MPI_INT, get_size(comm) - 1, 0, comm);
    } else if (get_rank(comm) == get_size(comm) - 1) {
        MPI_Type_vector(LARGE_COUNT, 1, 2, MPI_INT, &strided);
        MPI_Type_commit(&strided);
        MPI_Recv(data, 1, strided, 0, 0, comm, MPI_STATUS_IGNORE);
        MPI_Type_free(&strided);
        assert_int_equal(data[2 * LARGE_COUNT - 2], 5);
    }
}

static void test_freeing_endpoint_completes_its_sends(void **)
{
    init_thread_multiple();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    run_on_endpoints(bsend_to_last_rank);
    MPI_Barrier(MPI_COMM_WORLD);
}

ENDPOINT_TEST(test_each_endpoint_writes_file)
{
    int rank = get_rank(comm), *data = calloc(LARGE_COUNT, sizeof *data), process = getpid();
    char path[64];
    MPI_Bcast(&process, 1, MPI_INT, 0, comm);
    snprintf(path, sizeof path, "/tmp/mini_mpi-endpoints-%d", process);
    MPI_File file;
    MPI_Request request;
    MPI_File_open(comm, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    data[0] = rank + 1;
    MPI_File_iwrite_at(file, rank * 4 * LARGE_COUNT, data, LARGE_COUNT, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    int next = (rank + 1) % get_size(comm);
    MPI_File_read_at_all(file, next * 4 * LARGE_COUNT, data, 1, MPI_INT, MPI_STATUS_IGNORE);
    assert_int_equal(data[0], next + 1);
    MPI_File_close(&file);
    free(data);
}

static void test_one_thread_waits_on_several_endpoints(void **)
{
    init_thread_multiple();
    MPI_Comm comms[3] = {[2] = MPI_COMM_SELF};
    MPIX_Comm_create_endpoints(MPI_COMM_SELF, 2, MPI_INFO_NULL, comms);
    MPI_Request requests[9];
    int sent[3] = {5, 6, 7}, received[3], sums[3];
    for (int i = 0; i < 3; i++) {
        int peer = i == 0;
        MPI_Issend(&sent[i], 1, MPI_INT, peer, 0, comms[i], &requests[3 * i]);
        MPI_Irecv(&received[i], 1, MPI_INT, peer, 0, comms[i], &requests[3 * i + 1]);
        MPI_Iallreduce(&sent[i], &sums[i], 1, MPI_INT, MPI_SUM, comms[i], &requests[3 * i + 2]);
    }
    int index, count, indices[9];
    MPI_Waitany(9, requests, &index, MPI_STATUS_IGNORE);
    MPI_Waitsome(9, requests, &count, indices, MPI_STATUSES_IGNORE);
    MPI_Waitall(9, requests, MPI_STATUSES_IGNORE);
    assert_memory_equal(received, INTS(6, 5, 7), sizeof received);
    assert_memory_equal(sums, INTS(11, 11, 7), sizeof sums);
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

static void test_freed_endpoints_are_reused(void **)
{
    init_thread_multiple();
    /*
     * More endpoints in total than JOB_MAX_ENDPOINTS. Each round leaves an unreceived message,
     * which the next round must not match.
     */
    for (int round = 0; round < 2100; round++) {
        MPI_Comm comms[2];
        int received;
        MPIX_Comm_create_endpoints(MPI_COMM_SELF, 2, MPI_INFO_NULL, comms);
        MPI_Send(&round, 1, MPI_INT, 1, 0, comms[0]);
        MPI_Send(&round, 1, MPI_INT, 1, 0, comms[0]);
        MPI_Recv(&received, 1, MPI_INT, 0, 0, comms[1], MPI_STATUS_IGNORE);
        assert_int_equal(received, round);
        MPI_Comm_free(&comms[0]);
        MPI_Comm_free(&comms[1]);
    }
}

static void test_invalid_arguments_fail_on_every_rank(void **)
{
    MPI_Comm comms[2], child;
    MPI_Group group;
    bool first = get_rank(MPI_COMM_WORLD) == 0;
    set_errors_return();
    assert_fails(MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 1, MPI_INFO_NULL, comms),
                 MPI_ERR_OTHER);
    init_thread_multiple();
    assert_fails(MPIX_Comm_create_endpoints(MPI_COMM_WORLD, first ? -1 : 1, MPI_INFO_NULL, comms),
                 MPI_ERR_ARG);
    assert_fails(MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 4097, MPI_INFO_NULL, comms),
                 MPI_ERR_ARG);
    assert_fails(MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 1, MPI_INFO_NULL, nullptr),
                 MPI_ERR_ARG);
    assert_fails(MPIX_Comm_create_endpoints(MPI_COMM_NULL, 1, MPI_INFO_NULL, comms), MPI_ERR_COMM);
    MPIX_Comm_create_endpoints(MPI_COMM_WORLD, first ? 2 : 0, MPI_INFO_NULL, comms);
    if (!first)
        return;
    assert_fails(MPI_Send(nullptr, 0, MPI_INT, 2, 0, comms[0]), MPI_ERR_RANK);
    MPI_Comm_group(comms[0], &group);
    assert_fails(MPI_Comm_create_group(comms[1], group, 0, &child), MPI_ERR_GROUP);
    assert_fails(MPI_Comm_create_from_group(group, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &child),
                 MPI_ERR_GROUP);
}

static void receive_from_next(MPI_Comm comm, int index)
{
    MPI_Recv(&index, 1, MPI_INT, (get_rank(comm) + 1) % get_size(comm), 7, comm, MPI_STATUS_IGNORE);
}

/* The delay is longer than the deadlock detector needs to report a deadlock. */
static void delay_one_endpoint(MPI_Comm comm, int index)
{
    if (index == 2)
        usleep(700000);
    assert_allreduce_sums_ranks(comm);
}

static int run_blocking_endpoints(void *deadlock)
{
    init_thread_multiple();
    run_on_endpoints(deadlock ? receive_from_next : delay_one_endpoint);
    return 0;
}

static void test_deadlock_reports_name_endpoints(void **state)
{
#ifdef __SANITIZE_THREAD__
    skip();
#endif
    struct mini_mpi_result result;
    const struct mini_mpi_options options = {.timeout = 30};
    assert_int_equal(mini_mpi_run_with(2, run_blocking_endpoints, nullptr, &options, nullptr), 0);
    mini_mpi_run_with(2, run_blocking_endpoints, state, &options, &result);
    assert_int_equal(result.ending, MINI_MPI_DEADLOCKED);
    assert_non_null(strstr(result.report, "endpoint 2 in MPI_Recv at "));
    assert_non_null(strstr(result.report, "from rank 3 (endpoint 0 of world rank 1) with tag 7"));
    mini_mpi_result_free(&result);
}

enum error_case { BAD_RANK, TRUNCATION_IN_MIXED_WAIT, FREED_REQUEST, BAD_WORLD_RANK };

static int trigger_error(void *argument)
{
    enum error_case error_case = *(enum error_case *)argument;
    MPI_Comm comms[2];
    MPI_Request requests[2];
    int sent[2] = {}, received[2];
    init_thread_multiple();
    MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 2, MPI_INFO_NULL, comms);
    for (int i = 0; i < 2; i++) {
        MPI_Irecv(&received[i], 1, MPI_INT, 0, 0, comms[i], &requests[i]);
        MPI_Send(sent, i && error_case == TRUNCATION_IN_MIXED_WAIT ? 2 : 1, MPI_INT, i, 0,
                 comms[0]);
    }
    MPI_Request stale = requests[1];
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    if (error_case == FREED_REQUEST)
        MPI_Wait(&stale, MPI_STATUS_IGNORE);
    return MPI_Send(sent, 1, MPI_INT, 7, 0, error_case == BAD_RANK ? comms[1] : MPI_COMM_WORLD);
}

static void test_fatal_errors_name_endpoints(void **)
{
    static const char *const expected_prefixes[] = {
        [BAD_RANK] = "rank 0: endpoint 1 in MPI_Send: dest is 7",
        [TRUNCATION_IN_MIXED_WAIT] = "rank 0: endpoint 1 in MPI_Waitall: ",
        [FREED_REQUEST] = "rank 0: endpoint 1 in MPI_Wait: request is ",
        [BAD_WORLD_RANK] = "rank 0: MPI_Send: dest is 7"};
    for (enum error_case error_case = BAD_RANK; error_case <= BAD_WORLD_RANK; error_case++) {
        struct mini_mpi_result result;
        assert_int_not_equal(mini_mpi_run_with(1, trigger_error, &error_case, nullptr, &result), 0);
        assert_memory_equal(result.report, expected_prefixes[error_case],
                            strlen(expected_prefixes[error_case]));
        mini_mpi_result_free(&result);
    }
}

static int use_freed_peer_endpoint(void *frees_a_receive)
{
    static int sent, received;
    MPI_Comm comms[2];
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    init_thread_multiple();
    MPIX_Comm_create_endpoints(MPI_COMM_SELF, 2, MPI_INFO_NULL, comms);
    /* Under --check the root completes while its collective check is still in progress. */
    for (int i = 1; i >= 0; i--) {
        MPI_Ibcast(&sent, 1, MPI_INT, 1, comms[i], &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&comms[1]);
    MPI_Issend(&sent, 1, MPI_INT, 1, 0, comms[0], &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    if (frees_a_receive) {
        /* MPI_Finalize must cancel this receive, which can never match. */
        MPI_Irecv(&received, 1, MPI_INT, 1, 0, comms[0], &request);
        MPI_Request_free(&request);
    }
    MPI_Comm_free(&comms[0]);
    return !cancelled;
}

static void test_freed_endpoint_does_not_block_peers(void **)
{
    assert_int_equal(mini_mpi_run(1, use_freed_peer_endpoint, &(bool){true}), 0);
    assert_int_equal(
        mini_mpi_run_with(1, use_freed_peer_endpoint, nullptr,
                          &(struct mini_mpi_options){.check = true, .algo = "bcast=linear"},
                          nullptr),
        0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_ranks_follow_parent_order, SIZES),
        mini_mpi_unit_test(test_messages_of_every_size, SIZES),
        mini_mpi_unit_test(test_blocking_nonblocking_and_persistent_collectives, SIZES),
        mini_mpi_unit_test(test_constructors_on_endpoints, SIZES),
        mini_mpi_unit_test(test_windows_address_per_thread_memory, SIZES),
        mini_mpi_unit_test(test_endpoints_share_types_ops_and_send_buffer, SIZES),
        mini_mpi_unit_test(test_freeing_endpoint_completes_its_sends, 2),
        mini_mpi_unit_test(test_each_endpoint_writes_file, SIZES),
        mini_mpi_unit_test(test_one_thread_waits_on_several_endpoints, 1),
        mini_mpi_unit_test(test_freed_endpoints_are_reused, 1),
        cmocka_unit_test(test_freed_endpoint_does_not_block_peers),
        mini_mpi_unit_test(test_invalid_arguments_fail_on_every_rank, 2),
        cmocka_unit_test(test_deadlock_reports_name_endpoints),
        cmocka_unit_test(test_fatal_errors_name_endpoints),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
