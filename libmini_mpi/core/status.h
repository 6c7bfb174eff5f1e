/* The hidden fields of MPI_Status. */
#pragma once

#include <string.h>

#include "mpi.h"
#include "shm/base/base.h"

static inline int64_t status_get_bytes(const MPI_Status *status)
{
    int64_t bytes;
    memcpy(&bytes, status->MPI_internal, sizeof bytes);
    return bytes;
}

static inline void status_set_bytes(MPI_Status *status, int64_t bytes)
{
    memcpy(status->MPI_internal, &bytes, sizeof bytes);
}

static inline bool status_is_cancelled(const MPI_Status *status)
{
    return status->MPI_internal[2];
}

static inline void status_set_cancelled(MPI_Status *status, bool cancelled)
{
    status->MPI_internal[2] = cancelled;
}

/* Accepts MPI_STATUS_IGNORE. Does not set MPI_ERROR, which calls with one status must preserve. */
static inline void status_set(MPI_Status *status, int source, int tag, int64_t bytes)
{
    if (!status)
        return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    status_set_bytes(status, bytes);
    status_set_cancelled(status, false);
}
