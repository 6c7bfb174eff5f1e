/* Collectives, as the bindings and the rest of the library call them. */
#pragma once

#include "libmini_mpi/progress/communicator.h"

struct request;

/* One function serves MPI_Bcast, MPI_Ibcast and MPI_Bcast_init. */
struct coll_form {
    enum { COLL_BLOCKING, COLL_NONBLOCKING, COLL_PERSISTENT } mode;
    struct request **request; /* output, unless the mode is COLL_BLOCKING */
};

#define BLOCKING ((struct coll_form){COLL_BLOCKING, nullptr})

/* Internal collectives on contiguous bytes. They ignore --algo. */
int coll_barrier(struct comm *comm, struct coll_form form);
int coll_bcast(void *data, int64_t bytes, int root, struct comm *comm, struct coll_form form);
int coll_allgather(const void *input, void *output, int64_t block_bytes, struct comm *comm,
                   struct coll_form form);
/* An allgather that matches only other calls of this function, for --check. */
int coll_allgather_for_check(const void *input, void *output, int64_t block_bytes,
                             struct comm *comm, struct coll_form form);
int coll_alltoall(const void *input, void *output, int64_t block_bytes, struct comm *comm,
                  struct coll_form form);
