/* The default collectives' reduction order, progress, memory use and mismatch detection. */
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/ranks.h"

static double make_operand(int rank, int index)
{
    return ldexp((rank * 37 + index * 11) % 101 - 50.3, (rank * 13 + index) % 53);
}

static double compute_tree_sum(int first, int count, int index)
{
    if (count == 1)
        return make_operand(first, index);
    int half = 1;
    while (2 * half < count)
        half *= 2;
    return compute_tree_sum(first, half, index) +
           compute_tree_sum(first + half, count - half, index);
}

static void test_all_reductions_use_the_same_tree(void **)
{
    int rank = get_rank(MPI_COMM_WORLD), rank_count = get_size(MPI_COMM_WORLD);
    for (int count_per_rank = 1; count_per_rank * rank_count < 50000;
         count_per_rank = count_per_rank * 9 + 1) {
        int count = count_per_rank * rank_count;
        double *in = calloc(3 * (size_t)count, sizeof *in), *out = in + count, *sum = out + count;
        for (int i = 0; i < count; i++) {
            in[i] = make_operand(rank, i);
            sum[i] = compute_tree_sum(0, rank_count, i);
        }
        MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        assert_memory_equal(out, sum, sizeof *out);
        MPI_Request request;
        MPI_Iallreduce(in, out, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        assert_memory_equal(out, sum, count * sizeof *out);
        MPI_Reduce_scatter_block(in, out, count_per_rank, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        assert_memory_equal(out, sum + rank * count_per_rank, count_per_rank * sizeof *out);
        MPI_Reduce(in, out, count, MPI_DOUBLE, MPI_SUM, rank_count - 1, MPI_COMM_WORLD);
        if (rank == rank_count - 1)
            assert_memory_equal(out, sum, count * sizeof *out);
        free(in);
    }
}

/* With a count of 65537, the last segment is short enough to be inline in the slots. */
static void test_mixed_shared_and_private_outputs(void **)
{
    enum { MAX_COUNT = 70001 };
    static double private_input[MAX_COUNT], private_output[MAX_COUNT + 1], sum[MAX_COUNT];
    int rank = get_rank(MPI_COMM_WORLD), rank_count = get_size(MPI_COMM_WORLD),
        last = rank_count - 1;
    double *shared_output;
    MPI_Alloc_mem(sizeof private_output, MPI_INFO_NULL, &shared_output);
    for (int i = 0; i < MAX_COUNT; i++) {
        private_input[i] = make_operand(rank, i);
        sum[i] = compute_tree_sum(0, rank_count, i);
    }
    for (int variant = 0; variant < 24; variant++) {
        bool in_place = variant & 1, is_allreduce = variant & 2,
             has_result = is_allreduce || rank == last;
        int count = variant & 4 ? MAX_COUNT : 65537, private_rank = INTS(-1, 0, last)[variant / 8];
        double *out = rank == private_rank ? private_output : shared_output;
        const void *in = in_place && has_result ? MPI_IN_PLACE : private_input;
        memcpy(out, private_input, count * sizeof *out);
        out[count] = variant;
        if (is_allreduce)
            MPI_Allreduce(in, out, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        else
            MPI_Reduce(in, out, count, MPI_DOUBLE, MPI_SUM, last, MPI_COMM_WORLD);
        assert_int_equal(memcmp(out, has_result ? sum : private_input, count * sizeof *out), 0);
        assert_true(out[count] == variant);
    }
    MPI_Free_mem(shared_output);
}

static void test_sum_is_independent_of_arrival_order(void **)
{
    int rank = get_rank(MPI_COMM_WORLD);
    for (int round = 0; round < 24; round++) {
        double sum = (double[]){1e16, 1, -1e16, 1}[rank];
        usleep((rank * 7 + round * (rank + 1)) % 5 * 100);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        assert_true(sum == 0);
    }
}

static void concatenate_digits(void *in, void *inout, int *count, MPI_Datatype *)
{
    for (int i = 0; i < *count; i++) {
        int *right = (int *)inout + i, left = ((int *)in)[i];
        for (int digits = *right; digits; digits /= 10)
            left *= 10;
        *right += left;
    }
}

static void test_in_place_reduce_scatter_keeps_rank_order(void **)
{
    int rank = get_rank(MPI_COMM_WORLD), counts[] = {2, 0, 1};
    int digits[] = {rank + 1, rank + 1, rank + 1};
    MPI_Op op;
    MPI_Op_create(concatenate_digits, 0, &op);
    MPI_Reduce_scatter(MPI_IN_PLACE, digits, counts, MPI_INT, op, MPI_COMM_WORLD);
    for (int i = 0; i < counts[rank]; i++)
        assert_int_equal(digits[i], 123);
    MPI_Op_free(&op);
}

static void test_barrier_synchronizes_and_progresses_messages(void **)
{
    enum { BYTES = 1 << 20 };
    static char message[BYTES];
    int rank = get_rank(MPI_COMM_WORLD), last = get_size(MPI_COMM_WORLD) - 1;
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Irecv(message, BYTES, MPI_CHAR, last, 0, MPI_COMM_WORLD, &request);
    if (rank == last) {
        usleep(5000);
        MPI_Ssend(memset(message, 'm', BYTES), BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    }
    double entry_time = MPI_Wtime();
    MPI_Barrier(MPI_COMM_WORLD);
    double exit_time = MPI_Wtime();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bcast(&entry_time, 1, MPI_DOUBLE, last, MPI_COMM_WORLD);
    assert_true(exit_time >= entry_time);
    assert_int_equal(message[BYTES - 1], rank == 0 || rank == last ? 'm' : 0);
}

static void test_many_pending_calls_complete_in_any_order(void **)
{
    enum { CALL_COUNT = 100 };
    int rank = get_rank(MPI_COMM_WORLD), rank_count = get_size(MPI_COMM_WORLD),
        values[2 * CALL_COUNT];
    MPI_Request requests[2 * CALL_COUNT];
    for (int i = 0; i < 2 * CALL_COUNT; i++)
        values[i] = rank == i % rank_count ? i : 0;
    for (int i = CALL_COUNT; i < 2 * CALL_COUNT; i++)
        MPI_Allreduce_init(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                           MPI_INFO_NULL, &requests[i]);
    for (int i = 0; i < CALL_COUNT; i++) {
        MPI_Ibcast(&values[i], 1, MPI_INT, i % rank_count, MPI_COMM_WORLD, &requests[i]);
        MPI_Start(&requests[CALL_COUNT + (i + 31 * rank) % CALL_COUNT]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 2 * CALL_COUNT - 1; i >= 0; i--) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        assert_int_equal(values[i], i);
        if (i >= CALL_COUNT)
            MPI_Request_free(&requests[i]);
    }
}

static void test_bcast_root_runs_ahead_of_slow_reader(void **)
{
    int rank = get_rank(MPI_COMM_WORLD);
    if (rank == 1)
        usleep(5000);
    for (int round = 0; round < 5000; round++) {
        int values[12] = {[0] = rank ? -1 : round, [11] = rank ? -1 : round};
        MPI_Bcast(values, round % 3 ? 1 : 12, MPI_INT, 0, MPI_COMM_WORLD);
        assert_int_equal(values[round % 3 ? 0 : 11], round);
    }
}

static long read_shared_rss_mib(void)
{
    char status[4096] = "";
    FILE *file = fopen("/proc/self/status", "r");
    assert_true(fread(status, 1, sizeof status - 1, file) > 0);
    fclose(file);
    return strtol(strstr(status, "RssShmem:") + strlen("RssShmem:"), nullptr, 10) / 1024;
}

static void test_staging_of_idle_communicators_is_bounded(void **)
{
    enum { COMM_COUNT = 200, COUNT = 128 * 1024 };
    static int values[COUNT];
    MPI_Comm comms[COMM_COUNT];
    for (int i = 0; i < COMM_COUNT + 10; i++) {
        if (i < COMM_COUNT)
            MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        values[COUNT - 1] = i;
        MPI_Allreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, comms[i % COMM_COUNT]);
        assert_int_equal(values[COUNT - 1], 3 * i);
    }
    assert_in_range(read_shared_rss_mib(), 0, 80);
    for (int i = 0; i < COMM_COUNT; i++)
        MPI_Comm_free(&comms[i]);
}

static void test_mismatch_is_an_error_and_later_calls_succeed(void **)
{
    static int in[100000], out[100000];
    int rank = get_rank(MPI_COMM_WORLD);
    MPI_Comm world = MPI_COMM_WORLD;
    set_errors_return();
    assert_int_equal(MPI_Allreduce(in, out, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, world),
                     MPI_ERR_NOT_SAME);
    assert_int_equal(rank ? MPI_Barrier(world)
                          : MPI_Allgather(in, 1, MPI_INT, out, 1, MPI_INT, world),
                     MPI_ERR_NOT_SAME);
    assert_int_equal(MPI_Bcast(out, rank ? 10 : 100000, MPI_INT, 0, world),
                     rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    assert_int_equal(MPI_Allreduce(in, out, rank ? 100000 : 10, MPI_INT, MPI_SUM, world),
                     rank ? MPI_ERR_COUNT : MPI_ERR_TRUNCATE);
    assert_int_equal(MPI_Gather(in, rank ? 1 : 2, MPI_INT, out, 1, MPI_INT, 0, world),
                     rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    assert_int_equal(MPI_Allreduce(&rank, out, 1, MPI_INT, MPI_MAX, world), MPI_SUCCESS);
    assert_int_equal(out[0], get_size(world) - 1);
}

/* The two counts select different chunk sizes. */
static void test_size_mismatch_leaves_other_ranks_correct(void **)
{
    enum { CORRECT_COUNT = 8000, WRONG_COUNT = 9000 };
    static int in[2 * WRONG_COUNT], out[2 * WRONG_COUNT];
    int rank = get_rank(MPI_COMM_WORLD), count = rank ? CORRECT_COUNT : WRONG_COUNT;
    MPI_Comm world = MPI_COMM_WORLD;
    set_errors_return();
    for (int i = 0; i < 2 * WRONG_COUNT; i++)
        in[i] = i;
    assert_int_equal(MPI_Scatter(in, CORRECT_COUNT, MPI_INT, out, count, MPI_INT, 0, world),
                     MPI_SUCCESS);
    assert_true(rank == 0 || memcmp(out, in + CORRECT_COUNT, CORRECT_COUNT * sizeof *in) == 0);
    assert_int_equal(MPI_Allgather(in, CORRECT_COUNT, MPI_INT, out, count, MPI_INT, world),
                     MPI_SUCCESS);
    assert_true(rank == 0 || memcmp(out, in, CORRECT_COUNT * sizeof *in) == 0);
    assert_int_equal(
        MPI_Reduce_scatter(in, out, INTS(count, CORRECT_COUNT), MPI_INT, MPI_MAX, world),
        rank ? MPI_SUCCESS : MPI_ERR_COUNT);
    assert_true(rank == 0 || out[CORRECT_COUNT - 1] == WRONG_COUNT + CORRECT_COUNT - 1);
    assert_int_equal(MPI_Gather(in, count, MPI_INT, out, CORRECT_COUNT, MPI_INT, 0, world),
                     rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    assert_int_equal(MPI_Allgather(in, count, MPI_INT, out, CORRECT_COUNT, MPI_INT, world),
                     MPI_ERR_TRUNCATE);
}

static void test_mismatch_propagates_through_hierarchy(void **)
{
    int value = 1;
    set_errors_return();
    MPI_Op op = get_rank(MPI_COMM_WORLD) == 43 ? MPI_MAX : MPI_SUM;
    assert_int_equal(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, MPI_COMM_WORLD),
                     MPI_ERR_NOT_SAME);
}

static int bcast_with_self_as_root(void *)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Bcast(&(int){0}, 1, MPI_INT, get_rank(MPI_COMM_WORLD), MPI_COMM_WORLD);
}

static void test_unread_data_is_reported_at_finalize(void **)
{
    struct mini_mpi_result result;
    struct mini_mpi_options options = {.capture = 1, .quiet = 1};
    assert_int_not_equal(mini_mpi_run_with(2, bcast_with_self_as_root, nullptr, &options, &result),
                         0);
    assert_non_null(strstr(result.report, "rank 0 called MPI_Bcast with root 0"));
    assert_non_null(strstr(result.report, "rank 1 called MPI_Bcast with root 1"));
    mini_mpi_result_free(&result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_all_reductions_use_the_same_tree, MINI_MPI_MANY_SIZES, 21, 70),
        mini_mpi_unit_test(test_mixed_shared_and_private_outputs, 2, 3, 5),
        mini_mpi_unit_test(test_sum_is_independent_of_arrival_order, 4),
        mini_mpi_unit_test(test_in_place_reduce_scatter_keeps_rank_order, 3),
        mini_mpi_unit_test(test_barrier_synchronizes_and_progresses_messages, MINI_MPI_MANY_SIZES,
                           70),
        mini_mpi_unit_test(test_many_pending_calls_complete_in_any_order, 1, 2, 5),
        mini_mpi_unit_test(test_bcast_root_runs_ahead_of_slow_reader, 2, 3),
        mini_mpi_unit_test(test_staging_of_idle_communicators_is_bounded, 3),
        mini_mpi_unit_test(test_mismatch_is_an_error_and_later_calls_succeed, 2, 3, 5),
        mini_mpi_unit_test(test_size_mismatch_leaves_other_ranks_correct, 2),
        mini_mpi_unit_test(test_mismatch_propagates_through_hierarchy, 70),
        cmocka_unit_test(test_unread_data_is_reported_at_finalize),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
