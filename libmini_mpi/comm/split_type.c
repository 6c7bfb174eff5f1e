/* MPI_Comm_split_type: chooses a color from the hardware resource that each rank is bound to. */
#include <string.h>
#include <strings.h>

#include "libmini_mpi/comm/constructor.h"
#include "libmini_mpi/comm/process_set.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/core/info.h"
#include "shm/job/job.h"

/* The hardware resources that ranks can share, from largest to smallest. */
enum resource { MACHINE, NUMA_NODE, L3_CACHE, RESOURCE_COUNT };

static const char *const resource_key = "mpi_hw_resource_type";
static const char *const resource_names[RESOURCE_COUNT] = {"hwloc://Machine", "hwloc://NUMANode",
                                                           "hwloc://L3Cache"};

/* RESOURCE_COUNT if `name` is unknown. The URI prefix is optional, as in MPI 4.0. */
static enum resource find_resource(const char *name)
{
    if (strcmp(name, "mpi_shared_memory") == 0)
        return MACHINE;
    enum resource resource = MACHINE;
    while (resource < RESOURCE_COUNT && strcasecmp(name, resource_names[resource]) != 0 &&
           strcasecmp(name, resource_names[resource] + strlen("hwloc://")) != 0)
        resource++;
    return resource;
}

/* A unique color per resource instance; MPI_UNDEFINED unless `endpoint` is bound within one. */
static int get_resource_color(enum resource resource, int endpoint)
{
    struct locality locality = job_get_locality(job_get_endpoint_rank(endpoint));
    const int instances[RESOURCE_COUNT + 1] = {0, locality.node, locality.l3, -1};
    return instances[resource] < 0 ? MPI_UNDEFINED
                                   : instances[resource] * RESOURCE_COUNT + (int)resource;
}

static int get_guided_color(const struct comm *comm, const struct info *info, bool allow_pset)
{
    const char *resource = info_get(info, resource_key);
    if (resource)
        return get_resource_color(find_resource(resource), comm->self.endpoint);
    const char *name = allow_pset && comm->session ? info_get(info, "mpi_pset_name") : nullptr;
    struct process_set set;
    return name && process_set_find(name, &set) ? set.first : MPI_UNDEFINED;
}

/* Splits by the largest resource that not all ranks of `comm` share. */
static int get_unguided_color(const struct comm *comm, struct info *info)
{
    for (enum resource resource = MACHINE; resource < RESOURCE_COUNT; resource++) {
        int color = get_resource_color(resource, comm->self.endpoint);
        for (int rank = 0; rank < comm->peer_count; rank++) {
            if (get_resource_color(resource, comm->members[rank].endpoint) == color)
                continue;
            if (info && !info->object.predefined && color != MPI_UNDEFINED)
                info_set(info, resource_key, resource_names[resource]);
            return color;
        }
    }
    return MPI_UNDEFINED;
}

int mpi_comm_split_type(struct comm *comm, int split_type, int key, struct info *info,
                        struct comm **newcomm)
{
    int color = MPI_UNDEFINED;
    if (split_type == MPI_COMM_TYPE_SHARED)
        color = 0;
    else if (split_type == MPI_COMM_TYPE_HW_UNGUIDED)
        color = get_unguided_color(comm, info);
    else if (split_type == MPI_COMM_TYPE_HW_GUIDED || split_type == MPI_COMM_TYPE_RESOURCE_GUIDED)
        color = get_guided_color(comm, info, split_type == MPI_COMM_TYPE_RESOURCE_GUIDED);
    else if (split_type != MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "split_type is %d, not an MPI_COMM_TYPE_ constant", split_type);
    TRY(comm_split(comm, color, key, newcomm));
    return comm_finish_construction(*newcomm, MPI_SUCCESS, info, newcomm);
}
