/* Cartesian, graph and distributed graph topologies, and MPI_Dims_create. */
#include <limits.h>

#include "tests/support/ranks.h"

#define WORLD MPI_COMM_WORLD
#define assert_ints(actual, ...)                                                                   \
    assert_memory_equal(actual, INTS(__VA_ARGS__), sizeof INTS(__VA_ARGS__))

static int get_topology_kind(MPI_Comm comm)
{
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

static int find_min_three_factor_spread(int number)
{
    int min_spread = INT_MAX;
    for (int a = 1; a * a * a <= number; a++)
        for (int b = a; a * b * b <= number; b++)
            if (number % (a * b) == 0 && number / (a * b) - a < min_spread)
                min_spread = number / (a * b) - a;
    return min_spread;
}

static void test_dims_are_balanced(void **)
{
    for (int number = 1; number < 3000; number++) {
        int dims[3] = {};
        MPI_Dims_create(number, 3, dims);
        assert_int_equal(dims[0] * dims[1] * dims[2], number);
        assert_true(dims[0] >= dims[1] && dims[1] >= dims[2]);
        assert_int_equal(dims[0] - dims[2], find_min_three_factor_spread(number));
    }
    int fixed[] = {0, 5, 0}, prime[2] = {}, composite[4] = {}, many[40] = {};
    MPI_Dims_create(360, 3, fixed);
    assert_ints(fixed, 9, 5, 8);
    int tied[3] = {};
    MPI_Dims_create(20 * 18 * 14, 3, tied);
    assert_ints(tied, 21, 16, 15);
    MPI_Dims_create(INT_MAX, 2, prime);
    assert_ints(prime, INT_MAX, 1);
    MPI_Dims_create(2095133040, 4, composite);
    assert_ints(composite, 221, 216, 210, 209);
    MPI_Dims_create(1 << 30, 40, many);
    for (int i = 0; i < 40; i++)
        assert_int_equal(many[i], i < 30 ? 2 : 1);
}

static int get_rank_or_proc_null(MPI_Comm grid, const int *coords)
{
    int rank;
    return MPI_Cart_rank(grid, coords, &rank) == MPI_SUCCESS ? rank : MPI_PROC_NULL;
}

static void test_shifts_agree_with_coordinates(void **)
{
    set_errors_return();
    int dims[3] = {}, actual[3], periods[3], coords[3];
    MPI_Comm original, grid;
    MPI_Dims_create(get_size(WORLD), 3, dims);
    MPI_Cart_create(WORLD, 3, dims, INTS(7, 0, 1), 1, &original);
    MPI_Comm_dup(original, &grid);
    MPI_Comm_free(&original);
    assert_int_equal(get_topology_kind(grid), MPI_CART);
    MPI_Cart_get(grid, 3, actual, periods, coords);
    assert_ints(actual, dims[0], dims[1], dims[2]);
    assert_ints(periods, 1, 0, 1);
    assert_int_equal((coords[0] * dims[1] + coords[1]) * dims[2] + coords[2], get_rank(grid));
    for (int direction = 0; direction < 3; direction++) {
        for (int steps = -15; steps <= 15; steps++) {
            int source, destination, shifted[3] = {coords[0], coords[1], coords[2]};
            MPI_Cart_shift(grid, direction, steps, &source, &destination);
            shifted[direction] += steps;
            assert_int_equal(destination, get_rank_or_proc_null(grid, shifted));
            shifted[direction] -= 2 * steps;
            assert_int_equal(source, get_rank_or_proc_null(grid, shifted));
        }
    }
    assert_strided_peers(&grid, get_size(WORLD), 0, 1);
}

static void test_subgrids_keep_their_dimensions(void **)
{
    int rank = get_rank(WORLD), mapped, dims[2], periods[2], coords[2], neighbors[2];
    MPI_Comm grid, part;
    MPI_Cart_map(WORLD, 3, INTS(2, 3, 2), INTS(0, 1, 0), &mapped);
    MPI_Cart_create(WORLD, 3, INTS(2, 3, 2), INTS(0, 1, 0), 0, &grid);
    assert_int_equal(mapped, rank < 12 ? rank : MPI_UNDEFINED);
    assert_int_equal(grid == MPI_COMM_NULL, rank == 12);
    if (rank == 12)
        return;
    MPI_Cart_shift(grid, 1, INT_MIN, &neighbors[0], &neighbors[1]);
    assert_ints(neighbors, rank / 6 * 6 + (rank + 4) % 6, rank / 6 * 6 + (rank + 2) % 6);
    MPI_Cart_sub(grid, INTS(1, 1, 0), &part);
    MPI_Cart_get(part, 2, dims, periods, coords);
    assert_ints(dims, 2, 3);
    assert_ints(periods, 0, 1);
    assert_ints(coords, rank / 6, rank / 2 % 3);
    assert_strided_peers(&part, 6, rank % 2, 2);
    MPI_Cart_sub(grid, INTS(0, 0, 0), &part);
    MPI_Cartdim_get(part, &dims[0]);
    assert_int_equal(dims[0], 0);
    assert_strided_peers(&part, 1, rank, 1);
    MPI_Comm_split(grid, 0, 0, &part);
    assert_int_equal(get_topology_kind(part), MPI_UNDEFINED);
    MPI_Comm_free(&part);
    MPI_Comm_free(&grid);
}

static void test_graph_queries_return_arguments(void **)
{
    int index[] = {2, 2, 5}, edges[] = {2, 1, 0, 2, 0}, sizes[2], actual[8] = {};
    MPI_Comm graph;
    MPI_Graph_create(WORLD, 3, index, edges, 0, &graph);
    assert_int_equal(graph == MPI_COMM_NULL, get_rank(WORLD) >= 3);
    if (graph == MPI_COMM_NULL)
        return;
    assert_int_equal(get_topology_kind(graph), MPI_GRAPH);
    MPI_Graph_neighbors(graph, 2, 2, actual);
    assert_ints(actual, 0, 2, 0, 0);
    MPI_Graph_neighbors_count(graph, 1, &sizes[0]);
    MPI_Graph_neighbors_count(graph, 2, &sizes[1]);
    assert_ints(sizes, 0, 3);
    MPI_Graphdims_get(graph, &sizes[0], &sizes[1]);
    assert_ints(sizes, 3, 5);
    MPI_Graph_get(graph, 3, 5, actual, actual + 3);
    assert_ints(actual, 2, 2, 5, 2, 1, 0, 2, 0);
    assert_strided_peers(&graph, 3, 0, 1);
}

/* Each rank has two edges to the next rank, with weights 1 and 100 + rank. */
static void assert_double_ring(MPI_Comm *ring, int weighted)
{
    int rank = get_rank(WORLD), size = get_size(WORLD), counts[3], ranks[4], weights[4] = {};
    int previous = (rank + size - 1) % size, next = (rank + 1) % size;
    assert_int_equal(get_topology_kind(*ring), MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(*ring, &counts[0], &counts[1], &counts[2]);
    assert_ints(counts, 2, 2, weighted);
    MPI_Dist_graph_neighbors(*ring, 2, ranks, weights, 2, ranks + 2, weights + 2);
    assert_ints(ranks, previous, previous, next, next);
    if (weighted)
        assert_ints(weights, 1, 100 + previous, 1, 100 + rank);
    assert_strided_peers(ring, size, 0, 1);
}

static void test_dist_graph_edges_reach_both_ends(void **)
{
    int rank = get_rank(WORLD), size = get_size(WORLD);
    int previous = (rank + size - 1) % size, next = (rank + 1) % size;
    MPI_Comm ring;
    MPI_Dist_graph_create_adjacent(WORLD, 2, INTS(previous, previous), INTS(1, 100 + previous), 2,
                                   INTS(next, next), INTS(1, 100 + rank), MPI_INFO_NULL, 0, &ring);
    assert_double_ring(&ring, 1);
    MPI_Dist_graph_create(WORLD, 1, &previous, INTS(2), INTS(rank, rank), MPI_UNWEIGHTED,
                          MPI_INFO_NULL, 0, &ring);
    assert_double_ring(&ring, 0);

    int sources[16], degrees[16], destinations[16][2], weights[16][2];
    for (int i = 0; i < size; i++) {
        sources[i] = i;
        degrees[i] = 2;
        destinations[i][0] = destinations[i][1] = (i + 1) % size;
        weights[i][0] = 1;
        weights[i][1] = 100 + i;
    }
    MPI_Dist_graph_create(WORLD, next ? 0 : size, sources, degrees, *destinations,
                          next ? MPI_WEIGHTS_EMPTY : *weights, MPI_INFO_NULL, 1, &ring);
    assert_double_ring(&ring, 1);
}

static void test_invalid_arguments_are_rejected(void **)
{
    set_errors_return();
    MPI_Comm comm, line;
    int out[2];
    assert_fails(MPI_Dims_create(7, 2, INTS(2, 0)), MPI_ERR_DIMS);
    assert_fails(MPI_Dims_create(8, 2, INTS(2, 2)), MPI_ERR_DIMS);
    assert_fails(MPI_Dims_create(8, 2, INTS(-2, 0)), MPI_ERR_DIMS);
    assert_fails(MPI_Dims_create(0, 1, INTS(0)), MPI_ERR_ARG);
    assert_fails(MPI_Cart_create(WORLD, 2, INTS(65536, 65536), INTS(0, 0), 0, &comm), MPI_ERR_ARG);
    assert_fails(MPI_Cart_create(WORLD, 1, INTS(0), INTS(0), 0, &comm), MPI_ERR_DIMS);
    assert_fails(MPI_Cartdim_get(WORLD, out), MPI_ERR_TOPOLOGY);
    MPI_Cart_create(WORLD, 1, INTS(2), INTS(0), 0, &line);
    assert_fails(MPI_Cart_coords(line, 2, 1, out), MPI_ERR_RANK);
    assert_fails(MPI_Cart_coords(line, 0, 0, out), MPI_ERR_ARG);
    assert_fails(MPI_Cart_rank(line, nullptr, out), MPI_ERR_ARG);
    assert_fails(MPI_Cart_shift(line, 1, 1, out, out + 1), MPI_ERR_ARG);
    assert_fails(MPI_Graph_neighbors_count(line, 0, out), MPI_ERR_TOPOLOGY);
    MPI_Comm_free(&line);
    assert_fails(MPI_Graph_create(WORLD, 3, INTS(0, 0, 0), nullptr, 0, &comm), MPI_ERR_ARG);
    assert_fails(MPI_Graph_create(WORLD, 2, INTS(2, 1), INTS(0, 0), 0, &comm), MPI_ERR_ARG);
    assert_fails(MPI_Graph_create(WORLD, 1, INTS(1), INTS(1), 0, &comm), MPI_ERR_ARG);
    assert_fails(MPI_Dist_graph_create(WORLD, 1, INTS(0), INTS(1), INTS(2), MPI_UNWEIGHTED,
                                       MPI_INFO_NULL, 0, &comm),
                 MPI_ERR_RANK);
    assert_fails(MPI_Dist_graph_create(WORLD, 1, INTS(0), INTS(1), INTS(1), MPI_WEIGHTS_EMPTY,
                                       MPI_INFO_NULL, 0, &comm),
                 MPI_ERR_ARG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_dims_are_balanced, 1),
        mini_mpi_unit_test(test_shifts_agree_with_coordinates, MINI_MPI_MANY_SIZES),
        mini_mpi_unit_test(test_subgrids_keep_their_dimensions, 13),
        mini_mpi_unit_test(test_graph_queries_return_arguments, 3, 5),
        mini_mpi_unit_test(test_dist_graph_edges_reach_both_ends, MINI_MPI_MANY_SIZES),
        mini_mpi_unit_test(test_invalid_arguments_are_rejected, 2),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
