/* Reads and converts array descriptors. */
#include "libmini_mpi/fortran/descriptor.h"

#include <assert.h>

/* A native descriptor's type codes. The first four are also the low byte of a C descriptor's. */
enum { NATIVE_INTEGER = 1, NATIVE_COMPLEX = 4, NATIVE_DERIVED = 5, NATIVE_CHARACTER = 6 };
enum { DESCRIPTOR_TYPE_CHARACTER = 5, DESCRIPTOR_TYPE_STRUCT = 6 };

struct native_descriptor *mini_mpi_to_native_descriptor(const struct descriptor *array,
                                                        struct native_descriptor *result)
{
    int type = array->type & 0xff;
    if (type < NATIVE_INTEGER || type > NATIVE_COMPLEX)
        type = type == DESCRIPTOR_TYPE_CHARACTER ? NATIVE_CHARACTER : NATIVE_DERIVED;
    *result = (struct native_descriptor){.address = array->address,
                                         .element_bytes = array->element_bytes,
                                         .rank = array->rank,
                                         .type = (int8_t)type,
                                         .span = (ptrdiff_t)array->element_bytes};
    /* The stride of a section such as a(:)%x need not be a multiple of the element size. */
    for (int i = 0; i < array->rank; i++)
        if (result->span == 0 || array->dimensions[i].stride_bytes % result->span != 0)
            result->span = 1;
    for (int i = 0; i < array->rank; i++) {
        result->dimensions[i].stride = array->dimensions[i].stride_bytes / result->span;
        result->dimensions[i].lower_bound = 1;
        result->dimensions[i].upper_bound = array->dimensions[i].extent;
        result->offset -= result->dimensions[i].stride;
    }
    return result;
}

struct descriptor *mini_mpi_from_native_descriptor(const struct native_descriptor *array,
                                                   struct descriptor *result)
{
    *result = (struct descriptor){.address = array->address,
                                  .element_bytes = array->element_bytes,
                                  .rank = array->rank,
                                  .type = DESCRIPTOR_TYPE_STRUCT};
    for (int i = 0; i < array->rank; i++) {
        result->dimensions[i].stride_bytes = array->dimensions[i].stride * array->span;
        result->dimensions[i].extent =
            array->dimensions[i].upper_bound - array->dimensions[i].lower_bound + 1;
    }
    return result;
}

static int check_not_polymorphic(const struct descriptor *array, const char *name)
{
    if (array->type != DESCRIPTOR_TYPE_POLYMORPHIC)
        return MPI_SUCCESS;
    return mini_mpi_create_error(MPI_ERR_BUFFER,
                                 "%s is polymorphic, and gfortran passes no valid C descriptor for "
                                 "it; pass it from a TYPE IS block of SELECT TYPE",
                                 name);
}

int mini_mpi_read_section(const struct descriptor *array, const char *name, struct section *section)
{
    MPI_Aint element_bytes = (MPI_Aint)array->element_bytes;
    *section = (struct section){
        .address = array->address, .total_bytes = element_bytes, .run_bytes = element_bytes};
    for (int i = 0; i < array->rank; i++) {
        MPI_Aint extent = array->dimensions[i].extent > 0 ? array->dimensions[i].extent : 0;
        MPI_Aint stride_bytes = array->dimensions[i].stride_bytes;
        section->total_bytes *= extent;
        if (extent == 1)
            continue;
        if (section->rank == 0 && stride_bytes == section->run_bytes)
            section->run_bytes *= extent;
        else
            section->dimensions[section->rank++] = (struct section_dimension){extent, stride_bytes};
    }
    if (section->total_bytes == 0)
        section->run_bytes = 0;
    return check_not_polymorphic(array, name);
}

MPI_Aint mini_mpi_get_displacement(const struct section *section, MPI_Aint packed_offset)
{
    assert(packed_offset >= 0 && packed_offset < section->total_bytes);
    MPI_Aint displacement = packed_offset % section->run_bytes;
    MPI_Aint index = packed_offset / section->run_bytes;
    for (int i = 0; i < section->rank; i++) {
        displacement += index % section->dimensions[i].extent * section->dimensions[i].stride_bytes;
        index /= section->dimensions[i].extent;
    }
    return displacement;
}

int mini_mpi_require_contiguous(const struct descriptor *array, const char *name, MPI_Count bytes)
{
    struct section section;
    int error = mini_mpi_read_section(array, name, &section);
    if (error || bytes <= section.run_bytes || is_contiguous(array))
        return error;
    return mini_mpi_create_error(MPI_ERR_BUFFER,
                                 "%s must have %lld contiguous bytes, but is an array section "
                                 "with a gap after %lld",
                                 name, (long long)bytes, (long long)section.run_bytes);
}

int mini_mpi_require_contiguous_element(const struct descriptor *array, const char *name,
                                        int datatype)
{
    MPI_Aint lower_bound, extent = 0;
    if (PMPI_Type_fromint(datatype) != MPI_DATATYPE_NULL)
        PMPI_Type_get_true_extent(PMPI_Type_fromint(datatype), &lower_bound, &extent);
    return mini_mpi_require_contiguous(array, name, extent);
}

static void get_element_size(const struct descriptor *x, int *size, int *ierror)
{
    *size = (int)x->element_bytes;
    if (ierror)
        *ierror = MPI_SUCCESS;
}

ALIAS(get_element_size, "mini_mpi_sizeof");
