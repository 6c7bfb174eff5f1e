/* MPI_Comm_dup and MPI_Comm_idup: one allgather, and one more for an intercommunicator. */
#include <stdlib.h>

#include "libmini_mpi/comm/constructor.h"
#include "libmini_mpi/core/attribute.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/progress/request.h"

/* A reserved communicator whose member allgather is in progress. */
struct pending_comm {
    struct comm *comm;
    struct comm_member *members;
    struct request *allgather; /* null in the blocking form */
};

/* `outer` is the duplicate. If it is an intercommunicator, `local` is its local communicator. */
struct dup_state {
    struct pending_comm outer, local;
};

static int start_member_allgather(struct comm *parent, struct pending_comm *pending, bool blocking)
{
    pending->members = reallocate(nullptr, parent->peer_count, sizeof *pending->members);
    return coll_allgather(&pending->comm->self, pending->members, sizeof *pending->members, parent,
                          blocking ? BLOCKING
                                   : (struct coll_form){COLL_NONBLOCKING, &pending->allgather});
}

static int start_dup(struct comm *parent, struct dup_state *state, bool blocking)
{
    state->outer.comm = comm_reserve_child(parent);
    if (parent->local) {
        state->local.comm = comm_reserve_child(parent->local);
        comm_set_local(state->outer.comm, state->local.comm);
    }
    TRY(start_member_allgather(parent, &state->outer, blocking));
    return parent->local ? start_member_allgather(parent->local, &state->local, blocking)
                         : MPI_SUCCESS;
}

/* On success and on error, the caller keeps one reference, to state->outer.comm. */
static int finish_dup(const struct comm *parent, struct dup_state *state, int error)
{
    struct pending_comm *outer = &state->outer, *local = &state->local;
    if (outer->allgather)
        error = get_first_error(error, request_finish(outer->allgather, nullptr));
    if (local->allgather)
        error = get_first_error(error, request_finish(local->allgather, nullptr));
    if (error != MPI_SUCCESS) {
        free(outer->members);
        free(local->members);
        return error;
    }
    if (parent->local) {
        comm_populate(local->comm, parent->rank, parent->size, local->members);
        comm_populate_inter(outer->comm, parent->peer_count, outer->members);
    } else {
        comm_populate(outer->comm, parent->rank, parent->size, outer->members);
    }
    return MPI_SUCCESS;
}

int comm_duplicate(struct comm *parent, struct comm **result)
{
    struct dup_state state = {};
    int error = finish_dup(parent, &state, start_dup(parent, &state, true));
    return comm_finish_construction(state.outer.comm, error, nullptr, result);
}

/* The library's internal duplicates (comm_duplicate) skip this step. */
static int copy_topology_and_attributes(struct comm *parent, struct comm *comm)
{
    comm->topology = parent->topology;
    if (comm->topology)
        object_retain(OBJECT(comm->topology));
    return attributes_copy(&parent->object, &comm->object);
}

int mpi_comm_dup_with_info(struct comm *comm, struct info *info, struct comm **newcomm)
{
    TRY(comm_duplicate(comm, newcomm));
    return comm_finish_construction(*newcomm, copy_topology_and_attributes(comm, *newcomm), info,
                                    newcomm);
}

int mpi_comm_dup(struct comm *comm, struct comm **newcomm)
{
    return mpi_comm_dup_with_info(comm, nullptr, newcomm);
}

struct idup_request {
    struct request request; /* request.owner is the parent */
    struct dup_state state;
};

static bool advance_idup(struct request *request)
{
    struct dup_state *state = &((struct idup_request *)request)->state;
    if (request_await_child(request, state->outer.allgather) ||
        request_await_child(request, state->local.allgather))
        return false;
    int error = finish_dup((struct comm *)request->owner, state, MPI_SUCCESS);
    object_release(&state->outer.comm->object);
    if (error == MPI_SUCCESS)
        request_complete(request);
    else
        request_fail(request, error, "%s", get_error_message());
    return true;
}

static void describe_idup_wait(struct wait_report *report, void *request)
{
    const struct dup_state *state = &((struct idup_request *)request)->state;
    struct request *allgather = state->outer.allgather;
    if (!request_is_pending(allgather))
        allgather = state->local.allgather;
    if (allgather && request_is_pending(allgather))
        allgather->class->describe(report, allgather);
}

static const struct request_class idup_class = {.advance = advance_idup,
                                                .describe = describe_idup_wait};

int mpi_comm_idup_with_info(struct comm *comm, struct info *info, struct comm **newcomm,
                            struct request **request)
{
    struct dup_state state = {};
    int error = start_dup(comm, &state, false);
    if (error != MPI_SUCCESS)
        return comm_finish_construction(state.outer.comm, finish_dup(comm, &state, error), nullptr,
                                        newcomm);
    struct idup_request *idup =
        request_create(&idup_class, sizeof *idup, comm->object.endpoint, &comm->object);
    idup->state = state;
    object_retain(&state.outer.comm->object);
    request_schedule(&idup->request);

    /* If a copy callback fails, the request completes without a handle: other ranks wait for it. */
    error = copy_topology_and_attributes(comm, state.outer.comm);
    if (error == MPI_SUCCESS)
        *request = &idup->request;
    else
        object_release(&idup->request.object);
    return comm_finish_construction(state.outer.comm, error, info, newcomm);
}

int mpi_comm_idup(struct comm *comm, struct comm **newcomm, struct request **request)
{
    return mpi_comm_idup_with_info(comm, nullptr, newcomm, request);
}
