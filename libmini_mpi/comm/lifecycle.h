/*
 * Creating and destroying communicators. Each member chooses the context id that it receives on and
 * allocates its own control block for collectives, so creation is one allgather, with no context id
 * agreement:
 *
 *     struct comm *comm = comm_reserve(parent->object.endpoint);
 *     ... allgather comm->self ...
 *     comm_populate(comm, rank, size, members);
 */
#pragma once

#include "libmini_mpi/progress/communicator.h"

void comm_init_predefined(int rank, int size);
/* Leaves the teams of all endpoints. MPI_ERR_NOT_SAME on an unreported collective mismatch. */
int comm_finalize_collectives(bool include_world);

/* Allocates a context id and a control block. Free with object_release, populated or not. */
struct comm *comm_reserve(struct endpoint *endpoint);

/* Takes ownership of the heap array `members`. Either all members call this or none does. */
void comm_populate(struct comm *comm, int rank, int size, struct comm_member *members);

/* Makes `comm` an intercommunicator. Call before sending comm->self. Takes ownership of `local`. */
void comm_set_local(struct comm *comm, struct comm *local);
/* comm_populate for an intercommunicator. comm->local must be populated already. */
void comm_populate_inter(struct comm *comm, int peer_count, struct comm_member *remote);
