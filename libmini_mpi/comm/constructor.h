/*
 * Collective communicator constructors. The result inherits the parent's error handler and session,
 * but no attributes, hints or topology. Internal callers free it with object_release.
 */
#pragma once

#include "libmini_mpi/coll/coll.h"
#include "libmini_mpi/comm/lifecycle.h"

struct info;

int comm_duplicate(struct comm *parent, struct comm **result);

/* *result is null if `color` is MPI_UNDEFINED, or if no rank of the remote group passed `color`. */
int comm_split(struct comm *parent, int color, int key, struct comm **result);

/* MPIX_Comm_create_endpoints. Validates the handles itself, so that all ranks get the error. */
int comm_create_endpoints(struct comm *parent, int count, MPI_Info info, MPI_Comm out[]);

/* comm_reserve, with the error handler and session of `parent`. */
struct comm *comm_reserve_child(const struct comm *parent);

/*
 * Applies the hints in `info` and sets *result to `comm`. If `error` is set, releases `comm` and
 * sets *result to null instead. Returns `error`.
 */
int comm_finish_construction(struct comm *comm, int error, const struct info *info,
                             struct comm **result);

/* MPI_ERR_COMM if `comm`, the argument called `name`, is the other kind of communicator. */
int comm_check_intra(const struct comm *comm, const char *name);
int comm_check_inter(const struct comm *comm, const char *name);
