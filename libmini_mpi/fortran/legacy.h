/*
 * The datatype calls that MPI-3 removed, whose addresses are default integers. Each makes one
 * call through CALL, so that a profiling tool sees its modern equivalent once. The includer
 * defines CALL, and includes a special_values.h first.
 */
#pragma once

#include "libmini_mpi/fortran/arguments.h"

/* Truncates the address to an int, which preserves the differences that programs compute. */
static inline int get_mpi1_address(const void *location, int *address)
{
    MPI_Aint full_address = 0;
    int error = CALL(Get_address)(location, &full_address);
    *address = (int)full_address;
    return error;
}

static inline bool try_narrow_to_int(MPI_Aint value, int *result)
{
    if (result)
        *result = (int)value;
    return !result || *result == value;
}

/* Each of `lower`, `extent` and `upper` may be null. */
static inline int get_mpi1_bounds(MPI_Datatype type, int *lower, int *extent, int *upper)
{
    MPI_Aint start, length;
    int error = CALL(Type_get_extent)(type, &start, &length);
    if (error || (try_narrow_to_int(start, lower) && try_narrow_to_int(length, extent) &&
                  try_narrow_to_int(start + length, upper)))
        return error;
    PMPI_Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_VALUE_TOO_LARGE);
    return MPI_ERR_VALUE_TOO_LARGE;
}

static inline int create_mpi1_hindexed(int count, const int *lengths, const int *displacements,
                                       MPI_Datatype oldtype, MPI_Datatype *result)
{
    MPI_Aint *aint_displacements = mini_mpi_allocate(count, sizeof *aint_displacements);
    for (int i = 0; i < count; i++)
        aint_displacements[i] = displacements[i];
    int error = CALL(Type_create_hindexed)(count, lengths, aint_displacements, oldtype, result);
    free(aint_displacements);
    return error;
}

/*
 * Replaces `*type` by a resized type. A `lower` of INTPTR_MAX or an `upper` of INTPTR_MIN leaves
 * that bound unchanged.
 */
static inline int set_type_bounds(MPI_Datatype *type, MPI_Aint lower, MPI_Aint upper)
{
    MPI_Datatype original = *type;
    MPI_Aint start, extent;
    PMPI_Type_get_extent(original, &start, &extent);
    lower = lower == INTPTR_MAX ? start : lower;
    upper = upper == INTPTR_MIN ? start + extent : upper;
    int error = PMPI_Type_create_resized(original, lower, upper - lower, type);
    PMPI_Type_free(&original);
    return error;
}

static inline int create_mpi1_struct(int count, const int *lengths, const int *displacements,
                                     const int *types, MPI_Datatype *result)
{
    int *block_lengths = mini_mpi_allocate(count, sizeof *block_lengths);
    MPI_Aint *offsets = mini_mpi_allocate(count, sizeof *offsets);
    MPI_Datatype *handles = mini_mpi_allocate(count, sizeof *handles);
    MPI_Aint lower = INTPTR_MAX, upper = INTPTR_MIN;
    int block_count = count < 0 ? count : 0;
    for (int i = 0; i < count; i++) {
        if (types[i] == FORTRAN_LB) {
            lower = displacements[i] < lower ? displacements[i] : lower;
        } else if (types[i] == FORTRAN_UB) {
            upper = displacements[i] > upper ? displacements[i] : upper;
        } else {
            block_lengths[block_count] = lengths[i];
            offsets[block_count] = displacements[i];
            handles[block_count++] = PMPI_Type_fromint(types[i]);
        }
    }
    int error = CALL(Type_create_struct)(block_count, block_lengths, offsets, handles, result);
    free(block_lengths);
    free(offsets);
    free(handles);
    return error || block_count == count ? error : set_type_bounds(result, lower, upper);
}
