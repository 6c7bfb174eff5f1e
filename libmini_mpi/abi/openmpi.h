/*
 * How Open MPI's ABI represents handles: as pointers, with unrelated small integers in Fortran. A
 * predefined handle is the address of an exported object, which a copy relocation may move into the
 * executable. No handle is ever dereferenced.
 */
#pragma once

#include "abi/openmpi/values.h"
#include "libmini_mpi/abi/openmpi_status.h"
#include "libmini_mpi/core/handle.h"

#define FOREIGN_ABI_NAME "Open MPI"
/* PETSc requires "vMAJOR.MINOR", of the version that it was built with, after "Open MPI". */
#define FOREIGN_ABI_VERSIONS "v4.1 and v5.0"

/*
 * The result of MPI_Get_version. Open MPI's mpi.h says 3.1, but this library has the later calls.
 * MPI 4.1 needs constants that the ABI lacks, such as MPI_COMM_TYPE_RESOURCE_GUIDED.
 */
enum { SUPPORTED_MPI_VERSION = 4, SUPPORTED_MPI_SUBVERSION = 0 };

typedef void *foreign_handle;

enum { DYNAMIC_INTEGER_FLAG = 0, HANDLES_ARE_INTEGERS = false };

/* The objects are aligned, so dynamic handles are odd. */
static ALWAYS_INLINE bool is_dynamic_handle(enum object_kind, intptr_t value)
{
    return value & 1;
}

static ALWAYS_INLINE uintptr_t decode_dynamic_handle(enum object_kind, intptr_t value)
{
    return (uintptr_t)value >> 1;
}

static ALWAYS_INLINE intptr_t encode_dynamic_handle(enum object_kind, uintptr_t handle)
{
    return (intptr_t)(2 * handle + 1);
}
