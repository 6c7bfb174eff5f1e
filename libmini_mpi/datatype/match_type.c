/* Finds a predefined datatype by Fortran precision and range, size, or value and index type. */
#include <string.h>

#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/datatype/contents.h"
#include "libmini_mpi/datatype/predefined.h"

/* gfortran's kinds in ascending size, with their decimal precision and decimal exponent range. */
static const struct {
    int range;
    struct datatype *type;
} integer_kinds[] = {
    {2, DATATYPE(INTEGER1)},  {4, DATATYPE(INTEGER2)},   {9, DATATYPE(INTEGER4)},
    {18, DATATYPE(INTEGER8)}, {38, DATATYPE(INTEGER16)},
};

static const struct {
    int precision, range;
    struct datatype *real, *complex;
} real_kinds[] = {
    {6, 37, DATATYPE(REAL4), DATATYPE(COMPLEX8)},
    {15, 307, DATATYPE(REAL8), DATATYPE(COMPLEX16)},
    {18, 4931, DATATYPE(LONG_DOUBLE), DATATYPE(C_LONG_DOUBLE_COMPLEX)},
    {33, 4931, DATATYPE(REAL16), DATATYPE(COMPLEX32)},
};

/* Equal arguments return the same cached type, which is never freed. */
static int get_f90_type(int combiner, const int64_t *values, int value_count,
                        struct datatype *basic, struct datatype **result)
{
    static struct datatype **cached_types;
    static int cached_count;
    for (int i = 0; i < cached_count; i++) {
        const struct type_contents *contents = cached_types[i]->contents;
        if (contents->combiner == combiner &&
            memcmp(contents->values, values, value_count * sizeof *values) == 0) {
            *result = cached_types[i];
            object_retain(&cached_types[i]->object);
            return MPI_SUCCESS;
        }
    }
    TRY(datatype_derive(combiner, false, values, value_count, basic, result));
    datatype_commit(*result);
    object_retain(&(*result)->object);
    cached_types = reallocate(cached_types, cached_count + 1, sizeof *cached_types);
    cached_types[cached_count++] = *result;
    return MPI_SUCCESS;
}

bool datatype_is_f90(const struct datatype *type)
{
    int combiner = type->contents ? type->contents->combiner : MPI_COMBINER_NAMED;
    return combiner == MPI_COMBINER_F90_INTEGER || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX;
}

int mpi_type_create_f90_integer(int r, struct datatype **newtype)
{
    for (int i = 0; i < LENGTH(integer_kinds); i++)
        if (r <= integer_kinds[i].range)
            return get_f90_type(MPI_COMBINER_F90_INTEGER, &(int64_t){r}, 1, integer_kinds[i].type,
                                newtype);
    return fail(MPI_ERR_ARG, "r is %d, but no integer kind has that decimal range", r);
}

static int get_f90_floating_type(int combiner, int p, int r, struct datatype **newtype)
{
    if (p == MPI_UNDEFINED && r == MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "p and r are both MPI_UNDEFINED");
    for (int i = 0; i < LENGTH(real_kinds); i++)
        if (p <= real_kinds[i].precision && r <= real_kinds[i].range)
            return get_f90_type(combiner, (int64_t[]){p, r}, 2,
                                combiner == MPI_COMBINER_F90_REAL ? real_kinds[i].real
                                                                  : real_kinds[i].complex,
                                newtype);
    return fail(MPI_ERR_ARG, "p is %d and r is %d, but no real kind has that precision and range",
                p, r);
}

int mpi_type_create_f90_real(int p, int r, struct datatype **newtype)
{
    return get_f90_floating_type(MPI_COMBINER_F90_REAL, p, r, newtype);
}

int mpi_type_create_f90_complex(int p, int r, struct datatype **newtype)
{
    return get_f90_floating_type(MPI_COMBINER_F90_COMPLEX, p, r, newtype);
}

int mpi_type_match_size(int typeclass, int size, struct datatype **datatype)
{
    enum type_family family = typeclass == MPI_TYPECLASS_INTEGER    ? FAMILY_FORTRAN_INTEGER
                              : typeclass == MPI_TYPECLASS_REAL     ? FAMILY_REAL
                              : typeclass == MPI_TYPECLASS_COMPLEX  ? FAMILY_COMPLEX
                              : typeclass == MPIX_TYPECLASS_LOGICAL ? FAMILY_LOGICAL
                                                                    : FAMILY_NONE;
    if (family == FAMILY_NONE)
        return fail(MPI_ERR_ARG, "typeclass is %d, not an MPI_TYPECLASS_ constant", typeclass);
    /* LOGICAL1 to COMPLEX32 are the size-specific types. */
    for (struct datatype *type = DATATYPE(LOGICAL1); type <= DATATYPE(COMPLEX32); type++) {
        if (datatype_get_traits(type)->family == family && type->size == size) {
            *datatype = type;
            return MPI_SUCCESS;
        }
    }
    return fail(MPI_ERR_ARG, "size is %d, but typeclass %d has no datatype of that size", size,
                typeclass);
}

/* The standard requires MPI_DATATYPE_NULL for an unsupported pair. */
int mpi_type_get_value_index(struct datatype *value_type, struct datatype *index_type,
                             struct datatype **pair_type)
{
    *pair_type = nullptr;
    for (struct datatype *type = predefined_datatypes;
         type < predefined_datatypes + PREDEFINED_DATATYPE_COUNT; type++)
        if (!datatype_is_scalar(type) && type->contents->blocks.types[0] == value_type &&
            type->contents->blocks.types[1] == index_type)
            *pair_type = type;
    return MPI_SUCCESS;
}
