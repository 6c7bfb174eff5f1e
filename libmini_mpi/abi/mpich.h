/* How MPICH's ABI represents handles: as ints, which are the same in Fortran. */
#pragma once

#include <limits.h>

#include "abi/mpich/values.h"
#include "libmini_mpi/abi/mpich_status.h"
#include "libmini_mpi/core/handle.h"

#define FOREIGN_ABI_NAME "MPICH"
#define FOREIGN_ABI_VERSIONS "4.0 to 5.0"

/* The result of MPI_Get_version. */
enum { SUPPORTED_MPI_VERSION = MPI_VERSION, SUPPORTED_MPI_SUBVERSION = MPI_SUBVERSION };

typedef int foreign_handle;

/* Predefined handles and keyvals are positive, so the dynamic ones have the sign bit set. */
enum { DYNAMIC_INTEGER_FLAG = INT_MIN, HANDLES_ARE_INTEGERS = true };

/*
 * The predefined pair types, from MPI_FLOAT_INT on, are the exception. Datatypes that would collide
 * with them take the values from INT_MIN on, which no handle has.
 */
enum { PAIR_TYPE_COUNT = 5, FIRST_COLLIDING_HANDLE = FOREIGN_MPI_FLOAT_INT - INT_MIN };

static ALWAYS_INLINE bool is_dynamic_handle(enum object_kind kind, intptr_t value)
{
    return value < 0 &&
           (kind != OBJECT_DATATYPE || (uintptr_t)value - FOREIGN_MPI_FLOAT_INT >= PAIR_TYPE_COUNT);
}

static ALWAYS_INLINE uintptr_t decode_dynamic_handle(enum object_kind kind, intptr_t value)
{
    uint32_t handle = (uint32_t)value & INT_MAX;
    bool collides = kind == OBJECT_DATATYPE && handle < PAIR_TYPE_COUNT;
    return collides ? handle + FIRST_COLLIDING_HANDLE : handle;
}

static ALWAYS_INLINE intptr_t encode_dynamic_handle(enum object_kind kind, uintptr_t handle)
{
    bool collides = kind == OBJECT_DATATYPE && handle - FIRST_COLLIDING_HANDLE < PAIR_TYPE_COUNT;
    return (int)(collides ? handle - FIRST_COLLIDING_HANDLE : handle) | INT_MIN;
}
