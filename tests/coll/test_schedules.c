/* The executor of schedules. Results of every algorithm are checked in test_collectives.c. */
#include <malloc.h>

#include "tests/support/diagnosis.h"

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define WORLD MPI_COMM_WORLD

static const char *const allreduces[] = {"rab1", "rab2", "recursive_doubling", "ring",
                                         "reduce_bcast"};

static void select_algorithm(const char *collective, const char *name)
{
    char choice[100];
    snprintf(choice, sizeof choice, "%s=%s", collective, name);
    setenv("MINI_MPI_ALGO", choice, 1);
}

static void concatenate_digits(void *in, void *inout, int *count, MPI_Datatype *)
{
    for (int i = 0; i < *count; i++) {
        int *right = (int *)inout + i, shift = 1;
        while (shift <= *right)
            shift *= 10;
        *right += ((int *)in)[i] * shift;
    }
}

static void concatenate_digits_in_place(void **)
{
    int rank = get_rank(WORLD), digits[] = {rank + 1, rank + 1, rank + 1}, counts[] = {2, 0, 1};
    MPI_Op op;
    MPI_Op_create(concatenate_digits, false, &op);
    MPI_Reduce_scatter(MPI_IN_PLACE, digits, counts, MPI_INT, op, WORLD);
    for (int i = 0; i < counts[rank]; i++)
        assert_int_equal(digits[i], 123);
    MPI_Op_free(&op);
}

static void test_every_reduce_scatter_keeps_rank_order(void **state)
{
    static const char *const names[] = {"pairwise", "recursive_halving", "recursive_doubling",
                                        "noncomm", "ring"};
    for (int i = 0; i < LENGTH(names); i++) {
        select_algorithm("reduce_scatter", names[i]);
        assert_on_ranks(concatenate_digits_in_place, state, 3);
    }
}

static int concatenate_on_two_communicators(void *)
{
    MPI_Op op;
    MPI_Comm half;
    MPI_Op_create(concatenate_digits, false, &op);
    MPI_Comm_split(WORLD, get_rank(WORLD) / 2, 0, &half);
    int digit = get_rank(WORLD) + 1, half_result, world_result;
    MPI_Allreduce(&digit, &half_result, 1, MPI_INT, op, half);
    MPI_Allreduce(&digit, &world_result, 1, MPI_INT, op, WORLD);
    MPI_Comm_free(&half);
    MPI_Op_free(&op);
    return half_result != (digit <= 2 ? 12 : 34) || world_result != 1234;
}

static void test_fallback_warning_is_printed_once(void **)
{
    struct mini_mpi_options options = {.algo = "allreduce=ring", .capture = 1, .quiet = 1};
    struct mini_mpi_result result;
    assert_int_equal(
        mini_mpi_run_with(4, concatenate_on_two_communicators, nullptr, &options, &result), 0);
    int warning_count = 0;
    for (int rank = 0; rank < 4; rank++)
        if (result.by_rank[rank].errors.size) {
            assert_string_equal(result.by_rank[rank].errors.bytes,
                                "mini_mpi: allreduce=ring needs a commutative operation; calls "
                                "like this MPI_Allreduce run on recursive_doubling\n");
            warning_count++;
        }
    assert_int_equal(warning_count, 1);
    mini_mpi_result_free(&result);
}

static void start_in_different_orders(void **)
{
    enum { CALL_COUNT = 4, COUNT = 7 };
    int rank = get_rank(WORLD), rank_count = get_size(WORLD), data[CALL_COUNT][COUNT];
    MPI_Request requests[CALL_COUNT];
    for (int call = 0; call < CALL_COUNT; call++)
        MPI_Allreduce_init(MPI_IN_PLACE, data[call], COUNT, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL,
                           &requests[call]);
    for (int start_index = 0; start_index < 3; start_index++) {
        for (int i = 0; i < CALL_COUNT * COUNT; i++)
            data[i / COUNT][i % COUNT] = i + start_index;
        for (int call = 0; call < CALL_COUNT; call++)
            MPI_Start(&requests[(call + rank) % CALL_COUNT]);
        int one = 1, total;
        MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, WORLD);
        assert_int_equal(total, rank_count);
        MPI_Waitall(CALL_COUNT, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < CALL_COUNT * COUNT; i++)
            assert_int_equal(data[i / COUNT][i % COUNT], rank_count * (i + start_index));
    }
    for (int call = 0; call < CALL_COUNT; call++)
        MPI_Request_free(&requests[call]);
}

/* Rank 1 sends only after its allreduce completes, so rank 0 must progress inside MPI_Recv. */
static void progress_during_receive(void **)
{
    int rank = get_rank(WORLD), data[] = {rank, -1, 1, -1}, token = 0;
    MPI_Comm comm;
    MPI_Datatype strided_type;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided_type);
    MPI_Type_commit(&strided_type);
    MPI_Iallreduce(MPI_IN_PLACE, data, 1, strided_type, MPI_SUM, comm, &request);
    MPI_Type_free(&strided_type);
    MPI_Comm_free(&comm);
    if (rank == 0)
        MPI_Recv(&token, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(&token, 1, MPI_INT, 0, 0, WORLD);
    assert_memory_equal(data, INTS(6, -1, 4, -1), sizeof data);
}

static void allreduce_with_mismatched_counts(void **)
{
    enum { MAX_COUNT = 40000 };
    static int data[MAX_COUNT];
    const int counts[][2] = {{10, 11}, {11, 10}, {1, 0}, {0, 1}, {MAX_COUNT, 3}, {3, MAX_COUNT}};
    int rank_count = get_size(WORLD);
    set_errors_return();
    for (int mismatched_rank = 0; mismatched_rank < rank_count; mismatched_rank++)
        for (int i = 0; i < LENGTH(counts); i++) {
            int count = counts[i][get_rank(WORLD) == mismatched_rank], error;
            if (i % 2) {
                MPI_Request request;
                MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_MAX, WORLD, &request);
                error = MPI_Wait(&request, MPI_STATUS_IGNORE);
            } else {
                error = MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_MAX, WORLD);
            }
            /* A rank with count 0 has no result that could be wrong. */
            assert_true(error == MPI_ERR_TRUNCATE || error == MPI_ERR_COUNT ||
                        (count == 0 && error == MPI_SUCCESS));
        }
    int one = 1, total;
    assert_int_equal(MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    assert_int_equal(total, rank_count);
}

static void run_with_each_allreduce(void (*test)(void **), int first_size, int second_size)
{
    for (int i = 0; i < LENGTH(allreduces); i++) {
        select_algorithm("allreduce", allreduces[i]);
        assert_on_ranks(test, nullptr, first_size, second_size);
    }
}

static void test_persistent_calls_start_in_any_order(void **)
{
    run_with_each_allreduce(start_in_different_orders, 2, 5);
}

static void test_nonblocking_calls_progress_and_retain_arguments(void **)
{
    run_with_each_allreduce(progress_during_receive, 4, 0);
}

static void test_mismatched_counts_fail_on_every_rank(void **)
{
    run_with_each_allreduce(allreduce_with_mismatched_counts, 2, 5);
}

static void allreduce_with_mismatched_ops(void **)
{
    int data[8] = {}, rank = get_rank(WORLD), length;
    char text[MPI_MAX_ERROR_STRING];
    set_errors_return();
    int error = MPI_Allreduce(MPI_IN_PLACE, data, 8, MPI_INT, rank ? MPI_MAX : MPI_SUM, WORLD);
    assert_int_equal(error, MPI_ERR_NOT_SAME);
    MPI_Error_string(error, text, &length);
    assert_report_contains(text, "last in MPI_Allreduce", "called MPI_Allreduce (",
                           rank ? "MPI_MAX" : "MPI_SUM", "called MPI_Allreduce (",
                           rank ? "MPI_SUM" : "MPI_MAX");
}

static int bcast_with_self_as_root(void *)
{
    return MPI_Bcast(&(int){0}, 1, MPI_INT, get_rank(WORLD), WORLD);
}

static void test_mismatched_ops_and_roots_are_errors(void **)
{
    run_with_each_allreduce(allreduce_with_mismatched_ops, 2, 0);
    assert_report(run_and_capture(2, bcast_with_self_as_root, nullptr,
                                  (struct mini_mpi_options){.algo = "bcast=binomial"}),
                  MINI_MPI_ABORTED, (const char *[]){"never read", "root 0", "root 1", nullptr});
}

static int gather_oversized_own_block(void *)
{
    int input[3] = {}, output[2];
    return MPI_Gather(input, 3, MPI_INT, output, 2, MPI_INT, 0, WORLD);
}

static void test_own_block_mismatch_names_both_sizes(void **)
{
    assert_report(run_and_capture(1, gather_oversized_own_block, nullptr,
                                  (struct mini_mpi_options){.algo = "gather=linear"}),
                  MINI_MPI_ABORTED,
                  (const char *[]){"sendtype specify 12 bytes", "recvtype specify 8", nullptr});
}

static size_t peak_heap_bytes;

static size_t get_heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void add_and_record_heap_peak(void *in, void *inout, int *count, MPI_Datatype *)
{
    if (get_heap_bytes() > peak_heap_bytes)
        peak_heap_bytes = get_heap_bytes();
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void check_peak_is_two_blocks(void **)
{
    enum { RANK_COUNT = 8, BLOCK_ELEMENTS = 1 << 18 };
    static int input[RANK_COUNT * BLOCK_ELEMENTS], output[BLOCK_ELEMENTS];
    MPI_Op op;
    MPI_Op_create(add_and_record_heap_peak, true, &op);
    size_t before = get_heap_bytes();
    MPI_Reduce_scatter_block(input, output, BLOCK_ELEMENTS, MPI_INT, op, WORLD);
    assert_in_range(peak_heap_bytes, before, before + 5 * sizeof output / 2);
    MPI_Op_free(&op);
}

static void test_scratch_is_freed_after_last_use(void **state)
{
    select_algorithm("reduce_scatter", "ring");
    assert_on_ranks(check_peak_is_two_blocks, state, 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_reduce_scatter_keeps_rank_order),
        cmocka_unit_test(test_fallback_warning_is_printed_once),
        cmocka_unit_test(test_persistent_calls_start_in_any_order),
        cmocka_unit_test(test_nonblocking_calls_progress_and_retain_arguments),
        cmocka_unit_test(test_mismatched_counts_fail_on_every_rank),
        cmocka_unit_test(test_mismatched_ops_and_roots_are_errors),
        cmocka_unit_test(test_own_block_mismatch_names_both_sizes),
        cmocka_unit_test(test_scratch_is_freed_after_last_use),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
