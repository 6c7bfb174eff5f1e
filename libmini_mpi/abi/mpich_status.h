/* MPI_Status in MPICH's ABI. Fortran has the same layout. */
#pragma once

#include <stdint.h>

typedef struct {
    uint32_t bytes_low;
    uint32_t bytes_high_and_cancelled; /* bit 0 is the cancelled flag */
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
} foreign_status;

static inline int64_t foreign_status_get_bytes(const foreign_status *status)
{
    return (int64_t)(status->bytes_high_and_cancelled >> 1) << 32 | status->bytes_low;
}

static inline int foreign_status_is_cancelled(const foreign_status *status)
{
    return (int)(status->bytes_high_and_cancelled & 1);
}

static inline void foreign_status_set_hidden(foreign_status *status, int64_t bytes, int cancelled)
{
    status->bytes_low = (uint32_t)bytes;
    status->bytes_high_and_cancelled = (uint32_t)(bytes >> 32) << 1 | cancelled;
}
