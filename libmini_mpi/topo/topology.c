/* Functions common to Cartesian, graph and distributed graph topologies. */
#include "libmini_mpi/topo/topology.h"

#include <stdlib.h>

#include "libmini_mpi/comm/constructor.h"
#include "libmini_mpi/core/functions.h"

static void destroy_topology(struct object *object)
{
    free(object);
}

struct comm_topology *topology_create(int kind, int64_t int_count)
{
    struct comm_topology *topology = allocate(1, sizeof *topology + int_count * sizeof(int));
    object_init(&topology->object, OBJECT_NONE, nullptr, destroy_topology);
    topology->kind = kind;
    return topology;
}

static const char *get_topology_name(int kind)
{
    return kind == MPI_CART ? "Cartesian" : kind == MPI_GRAPH ? "graph" : "distributed graph";
}

int topology_check_kind(const struct comm *comm, int kind)
{
    if (!comm->topology)
        return fail(MPI_ERR_TOPOLOGY, "comm has no topology, but must have a %s topology",
                    get_topology_name(kind));
    if (comm->topology->kind != kind)
        return fail(MPI_ERR_TOPOLOGY, "comm has a %s topology, but must have a %s topology",
                    get_topology_name(comm->topology->kind), get_topology_name(kind));
    return MPI_SUCCESS;
}

int topology_create_comm(struct comm *parent, int node_count, struct comm **result)
{
    return comm_split(parent, parent->rank < node_count ? 0 : MPI_UNDEFINED, 0, result);
}

void topology_copy_ints(int *to, int capacity, const int *from, int count)
{
    for (int i = 0; i < min(capacity, count); i++)
        to[i] = from[i];
}

int mpi_topo_test(struct comm *comm, int *status)
{
    *status = comm->topology ? comm->topology->kind : MPI_UNDEFINED;
    return MPI_SUCCESS;
}
