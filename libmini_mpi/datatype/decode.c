/* MPI_Type_get_envelope and MPI_Type_get_contents: decoding a constructor's arguments. */
#include <inttypes.h>

#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/datatype/contents.h"
#include "libmini_mpi/datatype/predefined.h"

/* values[start..end) are large counts for a _c constructor, else addresses. The rest are ints. */
struct value_range {
    int64_t start, end;
};

static struct value_range get_wide_value_range(const struct type_contents *contents)
{
    const int64_t *values = contents->values;
    int64_t count = contents->value_count;
    if (contents->large) {
        if (contents->combiner == MPI_COMBINER_SUBARRAY)
            return (struct value_range){1, count - 1};
        if (contents->combiner == MPI_COMBINER_DARRAY)
            return (struct value_range){3, 3 + values[2]};
        return (struct value_range){0, count};
    }
    switch (contents->combiner) {
    case MPI_COMBINER_HVECTOR:
    case MPI_COMBINER_HINDEXED_BLOCK:
        return (struct value_range){2, count};
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_STRUCT:
        return (struct value_range){1 + values[0], count};
    case MPI_COMBINER_RESIZED:
        return (struct value_range){0, count};
    default:
        return (struct value_range){0, 0};
    }
}

int mpi_type_get_envelope_c(struct datatype *datatype, int64_t *num_integers,
                            int64_t *num_addresses, int64_t *num_large_counts,
                            int64_t *num_datatypes, int *combiner)
{
    static const struct type_contents named = {.combiner = MPI_COMBINER_NAMED};
    const struct type_contents *contents = datatype->contents ? datatype->contents : &named;
    struct value_range wide = get_wide_value_range(contents);
    *num_integers = contents->value_count - (wide.end - wide.start);
    *num_addresses = contents->large ? 0 : wide.end - wide.start;
    *num_large_counts = contents->large ? wide.end - wide.start : 0;
    *num_datatypes = datatype_is_f90(datatype) ? 0 : contents->type_count;
    *combiner = contents->combiner;
    return MPI_SUCCESS;
}

static int check_not_large(const struct datatype *type)
{
    if (type->contents && type->contents->large)
        return fail(
            MPI_ERR_TYPE,
            "datatype is from a large-count (_c) constructor; use the _c form of this call");
    return MPI_SUCCESS;
}

int mpi_type_get_envelope(struct datatype *datatype, int64_t *num_integers, int64_t *num_addresses,
                          int64_t *num_datatypes, int *combiner)
{
    int64_t large_count;
    TRY(check_not_large(datatype));
    return mpi_type_get_envelope_c(datatype, num_integers, num_addresses, &large_count,
                                   num_datatypes, combiner);
}

static int check_array_capacity(const char *name, int64_t capacity, int64_t required_count)
{
    if (capacity < required_count)
        return fail(MPI_ERR_ARG, "%s is %" PRId64 ", but must be at least %" PRId64, name, capacity,
                    required_count);
    return MPI_SUCCESS;
}

int mpi_type_get_contents_c(struct datatype *datatype, int64_t max_integers, int64_t max_addresses,
                            int64_t max_large_counts, int64_t max_datatypes,
                            int array_of_integers[], int64_t array_of_addresses[],
                            int64_t array_of_large_counts[], struct datatype **array_of_datatypes)
{
    if (datatype->object.predefined)
        return fail(MPI_ERR_TYPE, "datatype is the predefined %s, which has no contents",
                    datatype_get_traits(datatype)->name);
    int64_t integer_count, address_count, large_count, type_count;
    int combiner;
    mpi_type_get_envelope_c(datatype, &integer_count, &address_count, &large_count, &type_count,
                            &combiner);
    TRY(check_array_capacity("max_integers", max_integers, integer_count));
    TRY(check_array_capacity("max_addresses", max_addresses, address_count));
    TRY(check_array_capacity("max_large_counts", max_large_counts, large_count));
    TRY(check_array_capacity("max_datatypes", max_datatypes, type_count));

    const struct type_contents *contents = datatype->contents;
    struct value_range wide = get_wide_value_range(contents);
    int64_t *wide_array = contents->large ? array_of_large_counts : array_of_addresses;
    for (int64_t i = 0; i < integer_count; i++)
        array_of_integers[i] = contents->values[i < wide.start ? i : i + wide.end - wide.start];
    for (int64_t i = wide.start; i < wide.end; i++)
        wide_array[i - wide.start] = contents->values[i];
    for (int64_t i = 0; i < type_count; i++) {
        array_of_datatypes[i] = contents->types[i];
        object_retain(&contents->types[i]->object);
    }
    return MPI_SUCCESS;
}

int mpi_type_get_contents(struct datatype *datatype, int64_t max_integers, int64_t max_addresses,
                          int64_t max_datatypes, int array_of_integers[],
                          int64_t array_of_addresses[], struct datatype **array_of_datatypes)
{
    TRY(check_not_large(datatype));
    return mpi_type_get_contents_c(datatype, max_integers, max_addresses, 0, max_datatypes,
                                   array_of_integers, array_of_addresses, nullptr,
                                   array_of_datatypes);
}
