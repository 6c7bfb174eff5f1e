/* A communicator's info hints. They are stored and reported, but no fast path depends on them. */
#pragma once

#include "libmini_mpi/progress/communicator.h"

struct info;

/* Updates the hints whose keys are in `info`, which may be null. */
void comm_apply_hints(struct comm *comm, const struct info *info);
