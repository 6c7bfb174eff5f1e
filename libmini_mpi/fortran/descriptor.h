/* Array descriptors, in which the modules pass the buffers that MPI uses after a call returns. */
#pragma once

#include "libmini_mpi/fortran/arguments.h"

enum { MAX_ARRAY_RANK = 15 };

/* gfortran's CFI_cdesc_t. Its ISO_Fortran_binding.h is not on every C compiler's include path. */
struct descriptor {
    void *address;
    size_t element_bytes;
    int version;
    int8_t rank, attribute;
    int16_t type;
    struct {
        ptrdiff_t lower_bound, extent, stride_bytes;
    } dimensions[MAX_ARRAY_RANK]; /* only `rank` of them exist */
};

/* CFI_type_other. gfortran gives it to a CLASS variable, with a wrong address or element size. */
enum { DESCRIPTOR_TYPE_POLYMORPHIC = -1 };

/* Whether `array->address` alone describes the buffer. */
static inline bool is_contiguous(const struct descriptor *array)
{
    ptrdiff_t bytes = (ptrdiff_t)array->element_bytes;
    for (int i = 0; i < array->rank; i++) {
        if (array->dimensions[i].stride_bytes != bytes && array->dimensions[i].extent != 1)
            return false;
        bytes *= array->dimensions[i].extent;
    }
    return array->type != DESCRIPTOR_TYPE_POLYMORPHIC;
}

/* What gfortran passes to a procedure without BIND(C), such as a tool's MPI_Isend_f08ts. */
struct native_descriptor {
    void *address;
    ptrdiff_t offset;
    size_t element_bytes;
    int version;
    int8_t rank, type;
    int16_t attribute;
    ptrdiff_t span; /* the unit of the strides, in bytes */
    struct {
        ptrdiff_t stride, lower_bound, upper_bound;
    } dimensions[MAX_ARRAY_RANK];
};

/* Each fills in `result` and returns it. */
struct native_descriptor *mini_mpi_to_native_descriptor(const struct descriptor *array,
                                                        struct native_descriptor *result);
struct descriptor *mini_mpi_from_native_descriptor(const struct native_descriptor *array,
                                                   struct descriptor *result);

/*
 * An array section as runs of contiguous bytes. A packed offset is an offset in the concatenation
 * of the runs, which is the buffer that the standard applies a count and a datatype to.
 */
struct section {
    char *address;
    MPI_Aint total_bytes, run_bytes;
    int rank;
    struct section_dimension {
        MPI_Aint extent, stride_bytes;
    } dimensions[MAX_ARRAY_RANK];
};

/* `name` is the buffer's parameter. Returns an error code. */
int mini_mpi_read_section(const struct descriptor *array, const char *name,
                          struct section *section);

/* The displacement from `section->address` of the byte at `packed_offset`. */
MPI_Aint mini_mpi_get_displacement(const struct section *section, MPI_Aint packed_offset);

/* Returns an error code if the first `bytes` of `array` are not contiguous. */
int mini_mpi_require_contiguous(const struct descriptor *array, const char *name, MPI_Count bytes);

/*
 * Returns an error code if one element of `datatype`, a Fortran handle, is not contiguous in
 * `array`.
 */
int mini_mpi_require_contiguous_element(const struct descriptor *array, const char *name,
                                        int datatype);
