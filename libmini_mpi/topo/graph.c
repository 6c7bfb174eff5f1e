/* Graph topologies, in which every rank stores the whole graph. */
#include "libmini_mpi/comm/constructor.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/topo/topology.h"

static int count_edges(int node_count, const int ends[])
{
    return node_count > 0 ? ends[node_count - 1] : 0;
}

static int check_graph(const struct comm *comm, const char *comm_name, int nnodes,
                       const int index[], const int edges[])
{
    TRY(comm_check_intra(comm, comm_name));
    if (nnodes > comm->size)
        return fail(MPI_ERR_ARG, "nnodes is %d, but %s has only %d ranks", nnodes, comm_name,
                    comm->size);
    for (int i = 0; i < nnodes; i++)
        if (index[i] < count_edges(i, index))
            return fail(MPI_ERR_ARG, "index[%d] is %d, but must be at least %d", i, index[i],
                        count_edges(i, index));
    TRY(check_array(edges, count_edges(nnodes, index), "edges"));
    for (int i = 0; i < count_edges(nnodes, index); i++)
        if (edges[i] < 0 || edges[i] >= nnodes)
            return fail(MPI_ERR_ARG, "edges[%d] is %d, but nnodes is %d", i, edges[i], nnodes);
    return MPI_SUCCESS;
}

static struct neighbors get_graph_neighbors(const struct comm_topology *topology, int rank)
{
    int first = count_edges(rank, topology->graph.ends);
    return (struct neighbors){topology->graph.ends[rank] - first, topology->graph.edges + first,
                              nullptr};
}

int mpi_graph_create(struct comm *comm_old, int nnodes, const int index[], const int edges[],
                     struct comm **comm_graph)
{
    TRY(check_graph(comm_old, "comm_old", nnodes, index, edges));
    TRY(topology_create_comm(comm_old, nnodes, comm_graph));
    if (!*comm_graph)
        return MPI_SUCCESS;
    int nedges = count_edges(nnodes, index);
    struct comm_topology *topology = topology_create(MPI_GRAPH, (int64_t)nnodes + nedges);
    topology->graph.ends = topology->storage;
    topology->graph.edges = topology->storage + nnodes;
    topology_copy_ints(topology->graph.ends, nnodes, index, nnodes);
    topology_copy_ints(topology->graph.edges, nedges, edges, nedges);
    topology->sources = topology->destinations = get_graph_neighbors(topology, (*comm_graph)->rank);
    (*comm_graph)->topology = topology;
    return MPI_SUCCESS;
}

int mpi_graph_map(struct comm *comm, int nnodes, const int index[], const int edges[], int *newrank)
{
    TRY(check_graph(comm, "comm", nnodes, index, edges));
    *newrank = topology_map_rank(comm, nnodes);
    return MPI_SUCCESS;
}

int mpi_graphdims_get(struct comm *comm, int *nnodes, int *nedges)
{
    TRY(topology_check_kind(comm, MPI_GRAPH));
    *nnodes = comm->size;
    *nedges = count_edges(comm->size, comm->topology->graph.ends);
    return MPI_SUCCESS;
}

int mpi_graph_get(struct comm *comm, int maxindex, int maxedges, int index[], int edges[])
{
    int nnodes, nedges;
    TRY(mpi_graphdims_get(comm, &nnodes, &nedges));
    topology_copy_ints(index, maxindex, comm->topology->graph.ends, nnodes);
    topology_copy_ints(edges, maxedges, comm->topology->graph.edges, nedges);
    return MPI_SUCCESS;
}

int mpi_graph_neighbors_count(struct comm *comm, int rank, int *nneighbors)
{
    TRY(topology_check_kind(comm, MPI_GRAPH));
    TRY(check_rank(rank, "rank", comm, MPI_ERR_RANK));
    *nneighbors = get_graph_neighbors(comm->topology, rank).count;
    return MPI_SUCCESS;
}

int mpi_graph_neighbors(struct comm *comm, int rank, int maxneighbors, int neighbors[])
{
    int count;
    TRY(mpi_graph_neighbors_count(comm, rank, &count));
    topology_copy_ints(neighbors, maxneighbors, get_graph_neighbors(comm->topology, rank).ranks,
                       count);
    return MPI_SUCCESS;
}
