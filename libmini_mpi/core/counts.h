/* A program's array of counts or displacements, read as 64-bit values whatever its C type. */
#pragma once

#include "shm/base/base.h"

struct counts {
    const void *values;
    bool is_64_bit; /* MPI_Count or MPI_Aint rather than int */
};

static inline int64_t get_count(struct counts counts, int64_t index)
{
    return counts.is_64_bit ? ((const int64_t *)counts.values)[index]
                            : ((const int *)counts.values)[index];
}
