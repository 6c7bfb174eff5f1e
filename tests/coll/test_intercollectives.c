/* Intercommunicator collectives between groups of unequal size, in all three forms. */

#include "tests/coll/forms.h"

enum { MAX_RANKS = 16 };

/* The world's first third is group 0, and the rest group 1. */
struct groups {
    MPI_Comm comm;
    int group;
    int rank, size, remote_size;
    int world_rank, first_peer; /* ranks in MPI_COMM_WORLD */
};

static struct groups make_groups(void)
{
    int world_rank = get_rank(MPI_COMM_WORLD), world_size = get_size(MPI_COMM_WORLD),
        first_group_size = (world_size + 2) / 3;
    struct groups groups = {.group = world_rank >= first_group_size,
                            .world_rank = world_rank,
                            .first_peer = world_rank < first_group_size ? first_group_size : 0};
    MPI_Comm local;
    MPI_Comm_split(MPI_COMM_WORLD, groups.group, 0, &local);
    MPI_Intercomm_create(local, 0, MPI_COMM_WORLD, groups.first_peer, 0, &groups.comm);
    MPI_Comm_free(&local);
    groups.rank = get_rank(groups.comm);
    groups.size = get_size(groups.comm);
    groups.remote_size = world_size - groups.size;
    return groups;
}

static void check_rooted_calls(const struct groups *g, enum form form, int root)
{
    bool is_root = root == MPI_ROOT, is_leaf = root >= 0;
    int root_in_world = g->first_peer + root, input[] = {g->world_rank, g->world_rank},
        all[2 * MAX_RANKS] = {};
    int counts[MAX_RANKS], displacements[MAX_RANKS], sum = 0;
    for (int peer = 0; peer < g->remote_size; peer++) {
        counts[peer] = peer % 3;
        displacements[peer] = 2 * (g->remote_size - 1 - peer);
        sum += g->first_peer + peer;
    }

    int value = g->world_rank;
    COMPLETE(Bcast, Ibcast, &value, 1, MPI_INT, root, g->comm);
    assert_int_equal(value, is_leaf ? root_in_world : g->world_rank);

    COMPLETE(Reduce, Ireduce, input, all, 2, MPI_INT, MPI_SUM, root, g->comm);
    assert_memory_equal(all, is_root ? INTS(sum, sum, 0) : INTS(0, 0, 0), 3 * sizeof(int));

    COMPLETE(Gather, Igather, input, 1, MPI_INT, all, 1, MPI_INT, root, g->comm);
    for (int peer = 0; is_root && peer < g->remote_size; peer++)
        assert_int_equal(all[peer]++, g->first_peer + peer);
    value = -1;
    COMPLETE(Scatter, Iscatter, all, 1, MPI_INT, &value, 1, MPI_INT, root, g->comm);
    assert_int_equal(value, is_leaf ? g->world_rank + 1 : -1);

    int count = g->rank % 3, scattered[] = {-1, -1};
    COMPLETE(Gatherv, Igatherv, input, count, MPI_INT, all, counts, displacements, MPI_INT, root,
             g->comm);
    for (int peer = 0; is_root && peer < g->remote_size; peer++)
        for (int i = 0; i < counts[peer]; i++)
            assert_int_equal(all[displacements[peer] + i], g->first_peer + peer);
    COMPLETE(Scatterv, Iscatterv, all, counts, displacements, MPI_INT, scattered, count, MPI_INT,
             root, g->comm);
    for (int i = 0; i < 2; i++)
        assert_int_equal(scattered[i], is_leaf && i < count ? g->world_rank : -1);
}

static void test_rooted_calls_reach_remote_group(void **)
{
    struct groups g = make_groups();
    for (int group = 0; group < 2; group++)
        for (int root = 0; root < (group == g.group ? g.size : g.remote_size); root++)
            check_rooted_calls(&g, (root + group) % FORM_COUNT,
                               group != g.group ? root
                               : root == g.rank ? MPI_ROOT
                                                : MPI_PROC_NULL);
    MPI_Comm_free(&g.comm);
}

static void test_allgather_and_alltoall_with_remote_group(void **)
{
    struct groups g = make_groups();
    MPI_Datatype spaced = create_spaced_int_type();
    int sent[MAX_RANKS], send_counts[MAX_RANKS], receive_counts[MAX_RANKS],
        displacements[MAX_RANKS];
    for (int peer = 0; peer < g.remote_size; peer++) {
        sent[peer] = 100 * g.world_rank + peer;
        send_counts[peer] = g.rank % 2;
        receive_counts[peer] = peer % 2;
        displacements[peer] = peer;
    }
    for (enum form form = 0; form < FORM_COUNT; form++) {
        int gathered[MAX_RANKS][2] = {}, alltoall_output[MAX_RANKS][2] = {},
            allgatherv_output[MAX_RANKS] = {}, alltoallv_output[MAX_RANKS] = {};
        COMPLETE(Allgather, Iallgather, sent, 1, MPI_INT, gathered, 1, spaced, g.comm);
        COMPLETE(Alltoall, Ialltoall, sent, 1, MPI_INT, alltoall_output, 1, spaced, g.comm);
        COMPLETE(Allgatherv, Iallgatherv, sent, g.rank % 2, MPI_INT, allgatherv_output,
                 receive_counts, displacements, MPI_INT, g.comm);
        COMPLETE(Alltoallv, Ialltoallv, sent, send_counts, displacements, MPI_INT, alltoallv_output,
                 receive_counts, displacements, MPI_INT, g.comm);
        for (int peer = 0; peer < g.remote_size; peer++) {
            int base = 100 * (g.first_peer + peer);
            assert_memory_equal(gathered[peer], INTS(base, 0), 2 * sizeof(int));
            assert_memory_equal(alltoall_output[peer], INTS(base + g.rank, 0), 2 * sizeof(int));
            assert_int_equal(allgatherv_output[peer], peer % 2 ? base : 0);
            assert_int_equal(alltoallv_output[peer], peer % 2 ? base + g.rank : 0);
        }
    }
    MPI_Type_free(&spaced);
    MPI_Comm_free(&g.comm);
}

/* Sums of these operands round differently in nearly every order. */
static double make_operand(int rank, int index)
{
    return (rank + index) % 2 ? 1.0 + rank : (rank + index) % 4 ? -1e16 : 1e16;
}

static double compute_tree_sum(int first, int count, int index)
{
    int half = 1;
    while (2 * half < count)
        half *= 2;
    return count == 1 ? make_operand(first, index)
                      : compute_tree_sum(first, half, index) +
                            compute_tree_sum(first + half, count - half, index);
}

static void test_reductions_use_default_order(void **)
{
    struct groups g = make_groups();
    int length = g.size * g.remote_size, counts[MAX_RANKS] = {};
    counts[g.size - 1] = length;
    double input[MAX_RANKS * MAX_RANKS], expected[MAX_RANKS * MAX_RANKS];
    for (int i = 0; i < length; i++) {
        input[i] = make_operand(g.world_rank, i);
        expected[i] = compute_tree_sum(g.first_peer, g.remote_size, i);
    }
    for (enum form form = 0; form < FORM_COUNT; form++) {
        double all[MAX_RANKS * MAX_RANKS] = {}, part[MAX_RANKS] = {},
                               last[MAX_RANKS * MAX_RANKS] = {};
        COMPLETE(Allreduce, Iallreduce, input, all, length, MPI_DOUBLE, MPI_SUM, g.comm);
        assert_memory_equal(all, expected, length * sizeof(double));
        COMPLETE(Reduce_scatter_block, Ireduce_scatter_block, input, part, g.remote_size,
                 MPI_DOUBLE, MPI_SUM, g.comm);
        assert_memory_equal(part, &expected[g.rank * g.remote_size],
                            g.remote_size * sizeof(double));
        COMPLETE(Reduce_scatter, Ireduce_scatter, input, last, counts, MPI_DOUBLE, MPI_SUM, g.comm);
        assert_memory_equal(last, expected, counts[g.rank] * sizeof(double));
    }
    MPI_Comm_free(&g.comm);
}

static void test_barrier_waits_for_remote_group(void **)
{
    struct groups g = make_groups();
    MPI_Request request;
    bool is_late = g.world_rank == get_size(MPI_COMM_WORLD) - 1;
    if (!is_late)
        MPI_Ibarrier(g.comm, &request);
    for (int i = 0, is_complete; i < 20; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (g.group == 0) {
            MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
            assert_false(is_complete);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_late)
        MPI_Ibarrier(g.comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(g.comm);
    MPI_Comm_free(&g.comm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_rooted_calls_reach_remote_group, 2, 3, 4, 5, 7, 8, 13),
        mini_mpi_unit_test(test_allgather_and_alltoall_with_remote_group, 2, 3, 4, 5, 7, 8, 13),
        mini_mpi_unit_test(test_reductions_use_default_order, 2, 3, 4, 5, 7, 8, 13),
        mini_mpi_unit_test(test_barrier_waits_for_remote_group, 2, 5, 8),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
