/*
 * The sentinels and constants of our mpif.h that differ from C's. foreign/special_values.h has the
 * same interface for another MPI's mpif.h.
 */
#pragma once

#include "libmini_mpi/fortran/arguments.h"

/* The values of MPI_LB and MPI_UB, which no handle has. */
enum { FORTRAN_LB = -1, FORTRAN_UB = -2 };

/* The common block of sentinels.inc. An argument is identified as a sentinel by its address. */
struct sentinels {
    int bottom, in_place, buffer_automatic;
    int unweighted, weights_empty, errcodes_ignore;
    MPI_Status status_ignore, statuses_ignore;
};

/*
 * Each shared object may have a copy of the block. This alignment excludes most addresses without a
 * search of the copies.
 */
enum { SENTINEL_ALIGNMENT = 4096 };

/* The copy that the dynamic linker chose for this object. */
extern struct sentinels mini_mpi_sentinels_ __attribute__((visibility("default")));

bool mini_mpi_is_sentinel_block(uintptr_t address);

#define SENTINEL(member) ((intptr_t)offsetof(struct sentinels, member))

/* Returns the offset of `address` in a copy of the block if it is in [first, last], else -1. */
static inline intptr_t find_sentinel(const void *address, uintptr_t first, uintptr_t last)
{
    uintptr_t offset = (uintptr_t)address - (uintptr_t)&mini_mpi_sentinels_;
    if (offset - first <= last - first)
        return (intptr_t)offset;
    offset = (uintptr_t)address % SENTINEL_ALIGNMENT;
    if (__builtin_expect(offset - first <= last - first, 0) &&
        mini_mpi_is_sentinel_block((uintptr_t)address - offset))
        return (intptr_t)offset;
    return -1;
}

static inline void *convert_address(void *address)
{
    intptr_t offset = find_sentinel(address, SENTINEL(bottom), SENTINEL(buffer_automatic));
    if (__builtin_expect(offset < 0, 1))
        return address;
    return offset == SENTINEL(bottom)     ? MPI_BOTTOM
           : offset == SENTINEL(in_place) ? MPI_IN_PLACE
                                          : MPI_BUFFER_AUTOMATIC;
}

/* Accepts both MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE, which programs often interchange. */
static inline MPI_Status *convert_status(MPI_Status *status)
{
    return find_sentinel(status, SENTINEL(status_ignore), SENTINEL(statuses_ignore)) < 0
               ? status
               : MPI_STATUS_IGNORE;
}

static inline int *convert_weights(int *weights)
{
    intptr_t offset = find_sentinel(weights, SENTINEL(unweighted), SENTINEL(weights_empty));
    return offset < 0                       ? weights
           : offset == SENTINEL(unweighted) ? MPI_UNWEIGHTED
                                            : MPI_WEIGHTS_EMPTY;
}

static inline int convert_keyval(int keyval)
{
    return keyval;
}
