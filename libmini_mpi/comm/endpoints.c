/* MPIX_Comm_create_endpoints: a communicator in which threads are ranks. */
#include "libmini_mpi/p2p/endpoints.h"

#include <stdlib.h>
#include <string.h>

#include "libmini_mpi/comm/constructor.h"
#include "libmini_mpi/core/errhandler.h"
#include "libmini_mpi/core/handle.h"
#include "libmini_mpi/core/session.h"
#include "shm/job/job.h"
#include "shm/topology/topology.h"

/* What each rank of the parent contributes to the allgather. */
struct endpoint_info {
    int error, count;
    int first_cpu; /* ranks with equal first_cpu are bound to the same cores */
};

struct endpoint_creation {
    struct comm *parent;
    int count;
    struct endpoint **endpoints;
    struct comm **comms;
    struct endpoint_info *infos;
};

static int reserve_endpoints(struct endpoint_creation *creation, int requested_count)
{
    creation->endpoints = allocate(requested_count, sizeof *creation->endpoints);
    creation->comms = allocate(requested_count, sizeof *creation->comms);
    /* comm_reserve_child cannot be used: the parent's lock is released inside the loop. */
    struct object errhandler_holder = {};
    errhandler_inherit(&errhandler_holder, &creation->parent->object);
    for (struct endpoint *endpoint;
         creation->count < requested_count && (endpoint = endpoint_acquire());) {
        call_enter_endpoints(&endpoint, 1);
        creation->endpoints[creation->count] = endpoint;
        struct comm *comm = creation->comms[creation->count++] = comm_reserve(endpoint);
        errhandler_inherit(&comm->object, &errhandler_holder);
        comm->session = session_retain(creation->parent->session);
        call_exit();
    }
    object_release(OBJECT(errhandler_holder.errhandler));
    return require(creation->count == requested_count, MPI_ERR_OTHER,
                   "my_num_ep is %d, but a job can have at most %d endpoints in total",
                   requested_count, JOB_MAX_ENDPOINTS);
}

static int check_endpoint_arguments(int count, MPI_Info info, const MPI_Comm *out)
{
    TRY(require(call_state.threaded, MPI_ERR_OTHER,
                "the thread support level is below MPI_THREAD_MULTIPLE, which endpoints require"));
    TRY(require(count >= 0 && count <= JOB_MAX_ENDPOINTS, MPI_ERR_ARG,
                "my_num_ep is %d, but must be from 0 to %d", count, JOB_MAX_ENDPOINTS));
    if (info != MPI_INFO_NULL)
        TRY(check_handle(handle_find(OBJECT_INFO, info), OBJECT_INFO, info, "info", -1));
    return check_array(out, count, "out");
}

/* A rank takes part even if `error` is set, so that the other ranks fail instead of hanging. */
static int allgather_endpoint_info(struct endpoint_creation *creation, int error)
{
    struct comm *parent = creation->parent;
    struct endpoint_info local_info = {error, creation->count, get_first_usable_cpu()};
    creation->infos = allocate(parent->size, sizeof local_info);
    TRY(coll_allgather(&local_info, creation->infos, sizeof local_info, parent, BLOCKING));
    TRY(error);
    for (int rank = 0; rank < parent->size; rank++)
        TRY(require(!creation->infos[rank].error, creation->infos[rank].error,
                    "rank %d of parent failed to create its endpoints", rank));
    return MPI_SUCCESS;
}

/* Fills `members`, of capacity JOB_MAX_ENDPOINTS. *first_rank is the caller's lowest new rank. */
static int allgather_endpoint_members(const struct endpoint_creation *creation,
                                      struct comm_member *members, int *first_rank, int *size)
{
    struct comm *parent = creation->parent;
    int error = MPI_SUCCESS;
    for (int rank = 0; rank < parent->size && !error; rank++) {
        int count = creation->infos[rank].count;
        assert(*size + count <= JOB_MAX_ENDPOINTS);
        if (rank == parent->rank)
            *first_rank = *size;
        for (int i = 0; i < count && rank == parent->rank; i++)
            members[*size + i] = creation->comms[i]->self;
        error = coll_bcast(members + *size, count * sizeof *members, rank, parent, BLOCKING);
        *size += count;
    }
    return error;
}

static void detect_oversubscription(const struct endpoint_creation *creation, int size)
{
    const struct endpoint_info *infos = creation->infos;
    int thread_count = 0;
    for (int rank = 0; rank < creation->parent->size; rank++)
        if (infos[rank].first_cpu == infos[creation->parent->rank].first_cpu)
            thread_count += max(infos[rank].count, 1);
    if (creation->count && (thread_count > count_usable_cpus() || size > cgroup_read_cpu_quota("")))
        wait_policy.spinning_disabled = true;
}

int comm_create_endpoints(struct comm *parent, int count, MPI_Info info, MPI_Comm out[])
{
    struct endpoint_creation creation = {.parent = parent};
    int error = check_endpoint_arguments(count, info, out), first_rank = 0, size = 0;
    error = allgather_endpoint_info(&creation, error ? error : reserve_endpoints(&creation, count));
    struct comm_member *members = reallocate(nullptr, JOB_MAX_ENDPOINTS, sizeof *members);
    if (!error)
        error = allgather_endpoint_members(&creation, members, &first_rank, &size);
    if (!error)
        detect_oversubscription(&creation, size);
    for (int i = 0; i < creation.count; i++) {
        struct comm *comm = creation.comms[i];
        call_enter_endpoints(&creation.endpoints[i], 1);
        if (!error)
            comm_populate(comm, first_rank + i, size,
                          memcpy(allocate(size, sizeof *members), members, size * sizeof *members));
        comm_finish_construction(comm, error, handle_find(OBJECT_INFO, info), &comm);
        out[i] = comm ? handle_export(comm) : MPI_COMM_NULL;
        call_exit();
    }
    free(members);
    free(creation.infos);
    free(creation.comms);
    free(creation.endpoints);
    return error;
}
