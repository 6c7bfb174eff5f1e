/* Distributed graph topologies, in which a rank stores only its incident edges. */
#include <limits.h>
#include <stdlib.h>

#include "libmini_mpi/comm/constructor.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/p2p/message.h"
#include "libmini_mpi/topo/topology.h"

static int check_neighbor_ranks(const struct comm *comm, const int ranks[], int count,
                                const char *name)
{
    TRY(check_array(ranks, count, name));
    for (int i = 0; i < count; i++)
        if (ranks[i] < 0 || ranks[i] >= comm->size)
            return fail(MPI_ERR_RANK, "%s[%d] is %d, but comm_old has %d ranks", name, i, ranks[i],
                        comm->size);
    return MPI_SUCCESS;
}

static int check_weight_array(const int *weights, int count, const char *name)
{
    if (weights == MPI_WEIGHTS_EMPTY && count > 0)
        return fail(MPI_ERR_ARG, "%s is MPI_WEIGHTS_EMPTY, but there are %d edges", name, count);
    return check_array(weights, count, name);
}

static int check_weights(const int *weights, int count, const char *name)
{
    if (weights == MPI_UNWEIGHTED)
        return MPI_SUCCESS;
    TRY(check_weight_array(weights, count, name));
    for (int i = 0; i < count; i++)
        if (weights[i] < 0)
            return fail(MPI_ERR_ARG, "%s[%d] is %d, but must be non-negative", name, i, weights[i]);
    return MPI_SUCCESS;
}

/* Has capacity for `indegree` sources and `outdegree` destinations, and no edges yet. */
static struct comm_topology *create_dist_graph(int64_t indegree, int64_t outdegree, bool weighted)
{
    int64_t edge_count = indegree + outdegree;
    struct comm_topology *topology =
        topology_create(MPI_DIST_GRAPH, weighted ? 2 * edge_count : edge_count);
    topology->sources.ranks = topology->storage;
    topology->destinations.ranks = topology->storage + indegree;
    if (weighted) {
        topology->sources.weights = topology->sources.ranks + edge_count;
        topology->destinations.weights = topology->destinations.ranks + edge_count;
    }
    return topology;
}

static void append_neighbor(struct neighbors *neighbors, int rank, int weight)
{
    if (neighbors->weights)
        neighbors->weights[neighbors->count] = weight;
    neighbors->ranks[neighbors->count++] = rank;
}

static int get_weight(const int *weights, int index)
{
    return weights == MPI_UNWEIGHTED ? 1 : weights[index];
}

int mpi_dist_graph_create_adjacent(struct comm *comm_old, int indegree, const int sources[],
                                   const int *sourceweights, int outdegree,
                                   const int destinations[], const int *destweights,
                                   struct info *info, struct comm **comm_dist_graph)
{
    TRY(comm_check_intra(comm_old, "comm_old"));
    TRY(check_neighbor_ranks(comm_old, sources, indegree, "sources"));
    TRY(check_neighbor_ranks(comm_old, destinations, outdegree, "destinations"));
    TRY(check_weights(sourceweights, indegree, "sourceweights"));
    TRY(check_weights(destweights, outdegree, "destweights"));
    TRY(comm_duplicate(comm_old, comm_dist_graph));
    struct comm_topology *topology = create_dist_graph(
        indegree, outdegree, sourceweights != MPI_UNWEIGHTED || destweights != MPI_UNWEIGHTED);
    for (int i = 0; i < indegree; i++)
        append_neighbor(&topology->sources, sources[i], get_weight(sourceweights, i));
    for (int i = 0; i < outdegree; i++)
        append_neighbor(&topology->destinations, destinations[i], get_weight(destweights, i));
    (*comm_dist_graph)->topology = topology;
    return comm_finish_construction(*comm_dist_graph, MPI_SUCCESS, info, comm_dist_graph);
}

/* In MPI_Dist_graph_create any rank may specify any edge, and sends this to both of its ends. */
struct edge_end {
    int neighbor, weight;
    int outgoing;
};

/* Edge ends, sorted by the rank that they are sent to or received from. */
struct edge_list {
    int64_t *counts, *offsets; /* indexed by rank */
    int64_t total_count;
    struct edge_end *ends;
};

static struct edge_list edge_list_create(int rank_count)
{
    int64_t *numbers = allocate(2L * rank_count, sizeof *numbers);
    return (struct edge_list){.counts = numbers, .offsets = numbers + rank_count};
}

static void edge_list_allocate_ends(struct edge_list *list, int rank_count)
{
    for (int rank = 0; rank < rank_count; rank++) {
        list->offsets[rank] = list->total_count;
        list->total_count += list->counts[rank];
    }
    list->ends = allocate(list->total_count + 1, sizeof *list->ends);
}

static struct cursor edge_list_get_cursor(const struct edge_list *list, int rank)
{
    return cursor_make_contiguous(list->ends + list->offsets[rank],
                                  list->counts[rank] * (int64_t)sizeof *list->ends);
}

static void edge_list_free(struct edge_list *list)
{
    free(list->counts);
    free(list->ends);
}

static struct edge_list sort_edges(int rank_count, int n, const int sources[], const int degrees[],
                                   const int destinations[], const int *weights)
{
    struct edge_list list = edge_list_create(rank_count);
    for (int i = 0, edge = 0; i < n; i++) {
        list.counts[sources[i]] += degrees[i];
        for (int j = 0; j < degrees[i]; j++)
            list.counts[destinations[edge++]]++;
    }
    edge_list_allocate_ends(&list, rank_count);
    int64_t *filled_counts = allocate(rank_count, sizeof *filled_counts);
    for (int i = 0, edge = 0; i < n; i++) {
        for (int j = 0; j < degrees[i]; j++, edge++) {
            int from = sources[i], to = destinations[edge], weight = get_weight(weights, edge);
            list.ends[list.offsets[from] + filled_counts[from]++] =
                (struct edge_end){to, weight, true};
            list.ends[list.offsets[to] + filled_counts[to]++] =
                (struct edge_end){from, weight, false};
        }
    }
    free(filled_counts);
    return list;
}

static int exchange_edges(struct comm *comm, const struct edge_list *sent,
                          struct edge_list *received)
{
    TRY(coll_alltoall(sent->counts, received->counts, sizeof(int64_t), comm, BLOCKING));
    edge_list_allocate_ends(received, comm->size);
    struct request **requests = allocate(2L * comm->size, sizeof *requests);
    int count = 0, error = MPI_SUCCESS;
    for (int rank = 0; rank < comm->size; rank++) {
        struct message_address address = {comm, CONTEXT_COMM_CREATE, rank, 0};
        if (received->counts[rank] > 0)
            requests[count++] = message_receive(address, edge_list_get_cursor(received, rank));
        if (sent->counts[rank] > 0)
            requests[count++] = message_send(address, edge_list_get_cursor(sent, rank), false);
    }
    for (int i = 0; i < count; i++)
        error = get_first_error(error, request_finish(requests[i], nullptr));
    free(requests);
    return error;
}

static struct comm_topology *create_graph_from_edges(const struct edge_list *list, bool weighted)
{
    int64_t outdegree = 0;
    for (int64_t i = 0; i < list->total_count; i++)
        outdegree += list->ends[i].outgoing;
    struct comm_topology *topology =
        create_dist_graph(list->total_count - outdegree, outdegree, weighted);
    for (const struct edge_end *end = list->ends; end < list->ends + list->total_count; end++)
        append_neighbor(end->outgoing ? &topology->destinations : &topology->sources, end->neighbor,
                        end->weight);
    return topology;
}

static int sum_degrees(int n, const int degrees[], int *edge_count)
{
    *edge_count = 0;
    for (int i = 0; i < n; i++) {
        if (degrees[i] < 0 || degrees[i] > INT_MAX - *edge_count)
            return fail(MPI_ERR_ARG, "degrees[%d] is %d, but must be from 0 to %d", i, degrees[i],
                        INT_MAX - *edge_count);
        *edge_count += degrees[i];
    }
    return MPI_SUCCESS;
}

int mpi_dist_graph_create(struct comm *comm_old, int n, const int sources[], const int degrees[],
                          const int destinations[], const int *weights, struct info *info,
                          struct comm **comm_dist_graph)
{
    int edge_count;
    TRY(comm_check_intra(comm_old, "comm_old"));
    TRY(sum_degrees(n, degrees, &edge_count));
    TRY(check_neighbor_ranks(comm_old, sources, n, "sources"));
    TRY(check_neighbor_ranks(comm_old, destinations, edge_count, "destinations"));
    TRY(check_weights(weights, edge_count, "weights"));
    TRY(comm_duplicate(comm_old, comm_dist_graph));
    struct comm *comm = *comm_dist_graph;
    struct edge_list sent = sort_edges(comm->size, n, sources, degrees, destinations, weights);
    struct edge_list received = edge_list_create(comm->size);
    int error = exchange_edges(comm, &sent, &received);
    if (error == MPI_SUCCESS)
        comm->topology = create_graph_from_edges(&received, weights != MPI_UNWEIGHTED);
    edge_list_free(&sent);
    edge_list_free(&received);
    return comm_finish_construction(comm, error, info, comm_dist_graph);
}

int mpi_dist_graph_neighbors_count(struct comm *comm, int *indegree, int *outdegree, int *weighted)
{
    TRY(topology_check_kind(comm, MPI_DIST_GRAPH));
    *indegree = topology_get_indegree(comm);
    *outdegree = topology_get_outdegree(comm);
    *weighted = comm->topology->sources.weights != nullptr;
    return MPI_SUCCESS;
}

static int copy_neighbors(const struct neighbors *neighbors, int capacity, int ranks[],
                          int *weights, const char *weights_name)
{
    if (neighbors->weights && weights != MPI_UNWEIGHTED) {
        TRY(check_weight_array(weights, min(capacity, neighbors->count), weights_name));
        topology_copy_ints(weights, capacity, neighbors->weights, neighbors->count);
    }
    topology_copy_ints(ranks, capacity, neighbors->ranks, neighbors->count);
    return MPI_SUCCESS;
}

int mpi_dist_graph_neighbors(struct comm *comm, int maxindegree, int sources[], int *sourceweights,
                             int maxoutdegree, int destinations[], int *destweights)
{
    TRY(topology_check_kind(comm, MPI_DIST_GRAPH));
    TRY(copy_neighbors(&comm->topology->sources, maxindegree, sources, sourceweights,
                       "sourceweights"));
    return copy_neighbors(&comm->topology->destinations, maxoutdegree, destinations, destweights,
                          "destweights");
}
