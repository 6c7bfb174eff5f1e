/* MPI_Status in Open MPI's ABI. Fortran has the same layout, aligned only for an int. */
#pragma once

#include <stdint.h>

typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    int cancelled;
    int64_t bytes __attribute__((packed, aligned(4)));
} foreign_status;

static inline int64_t foreign_status_get_bytes(const foreign_status *status)
{
    return status->bytes;
}

static inline int foreign_status_is_cancelled(const foreign_status *status)
{
    return status->cancelled != 0;
}

static inline void foreign_status_set_hidden(foreign_status *status, int64_t bytes, int cancelled)
{
    status->bytes = bytes;
    status->cancelled = cancelled;
}
