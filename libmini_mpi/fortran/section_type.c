/* Maps a count and a datatype, which refer to packed offsets, onto an array section's memory. */
#include "libmini_mpi/fortran/section_type.h"

/* For a datatype whose elements tile each run: nested vectors, and a shorter one per remainder. */
static MPI_Datatype create_regular_type(const struct section *section, MPI_Count count,
                                        MPI_Datatype datatype, MPI_Aint extent)
{
    enum { MAX_LEVELS = MAX_ARRAY_RANK + 1 };
    /* Level 0 is one element, level 1 one run, and so on. */
    MPI_Datatype levels[MAX_LEVELS] = {datatype};
    MPI_Count level_counts[MAX_LEVELS] = {1}, strides[MAX_LEVELS] = {extent};
    for (int i = 0; i < section->rank; i++) {
        MPI_Count length = i ? section->dimensions[i - 1].extent : section->run_bytes / extent;
        PMPI_Type_create_hvector_c(length, 1, strides[i], levels[i], &levels[i + 1]);
        level_counts[i + 1] = level_counts[i] * length;
        strides[i + 1] = section->dimensions[i].stride_bytes;
    }

    MPI_Datatype parts[MAX_LEVELS], result;
    MPI_Count lengths[MAX_LEVELS], displacements[MAX_LEVELS], displacement = 0;
    int part_count = 0;
    for (int i = section->rank; i >= 0; i--) {
        MPI_Count length = count / level_counts[i];
        if (length > 0) {
            PMPI_Type_create_hvector_c(length, 1, strides[i], levels[i], &parts[part_count]);
            lengths[part_count] = 1;
            displacements[part_count++] = displacement;
        }
        displacement += length * strides[i];
        count %= level_counts[i];
        if (i > 0)
            PMPI_Type_free(&levels[i]);
    }
    if (part_count == 1)
        return parts[0];
    PMPI_Type_create_struct_c(part_count, lengths, displacements, parts, &result);
    for (int i = 0; i < part_count; i++)
        PMPI_Type_free(&parts[i]);
    return result;
}

struct type_envelope {
    MPI_Count integer_count, address_count, large_count, datatype_count;
    int combiner;
};

static struct type_envelope get_envelope(MPI_Datatype datatype)
{
    struct type_envelope envelope;
    PMPI_Type_get_envelope_c(datatype, &envelope.integer_count, &envelope.address_count,
                             &envelope.large_count, &envelope.datatype_count, &envelope.combiner);
    return envelope;
}

static bool is_predefined(struct type_envelope envelope)
{
    return envelope.datatype_count == 0 || envelope.combiner == MPI_COMBINER_VALUE_INDEX;
}

static MPI_Count get_type_size(MPI_Datatype datatype)
{
    MPI_Count size = 0;
    PMPI_Type_size_c(datatype, &size);
    return size;
}

/* Writes the type signature of `bytes` bytes of `datatype` at `signature`, and returns its end. */
static MPI_Datatype *write_signature(MPI_Datatype datatype, MPI_Count bytes,
                                     MPI_Datatype *signature)
{
    if (bytes == 0)
        return signature;
    MPI_Datatype *end = signature;
    MPI_Count size = get_type_size(datatype);
    struct type_envelope envelope = get_envelope(datatype);
    if (datatype == MPI_2INTEGER || datatype == MPI_2REAL || datatype == MPI_2DOUBLE_PRECISION) {
        /* A pair is two array elements, which a gap may separate. */
        end[0] = end[1] = datatype == MPI_2INTEGER ? MPI_INTEGER
                          : datatype == MPI_2REAL  ? MPI_REAL
                                                   : MPI_DOUBLE_PRECISION;
        end += 2;
    } else if (is_predefined(envelope)) {
        *end++ = datatype;
    } else {
        int *integers = mini_mpi_allocate(envelope.integer_count, sizeof *integers);
        MPI_Aint *addresses = mini_mpi_allocate(envelope.address_count, sizeof *addresses);
        MPI_Count *counts = mini_mpi_allocate(envelope.large_count, sizeof *counts);
        MPI_Datatype *children = mini_mpi_allocate(envelope.datatype_count, sizeof *children);
        PMPI_Type_get_contents_c(datatype, envelope.integer_count, envelope.address_count,
                                 envelope.large_count, envelope.datatype_count, integers, addresses,
                                 counts, children);
        for (MPI_Count i = 0; i < envelope.datatype_count; i++) {
            MPI_Count child_bytes = size;
            if (envelope.combiner == MPI_COMBINER_STRUCT)
                child_bytes = get_type_size(children[i]) *
                              (envelope.large_count ? counts[i + 1] : integers[i + 1]);
            end = write_signature(children[i], child_bytes, end);
            if (!is_predefined(get_envelope(children[i])))
                PMPI_Type_free(&children[i]);
        }
        free(integers);
        free(addresses);
        free(counts);
        free(children);
    }
    for (MPI_Count remaining = (bytes / size - 1) * (end - signature); remaining > 0; remaining--)
        *end++ = *signature++;
    return end;
}

/*
 * The displacement in `section` of each of the message's `bytes`. Instead of decoding every kind of
 * datatype, this packs a buffer in which each byte holds one base-256 digit of its own offset.
 */
static MPI_Count *list_displacements(const struct section *section, MPI_Count count,
                                     MPI_Datatype datatype, MPI_Count bytes, MPI_Count end_offset)
{
    MPI_Count *displacements = mini_mpi_allocate(bytes, sizeof *displacements);
    unsigned char *digits = mini_mpi_allocate(end_offset, 1), *packed = mini_mpi_allocate(bytes, 1);
    for (int shift = 0; end_offset >> shift; shift += 8) {
        for (MPI_Count i = 0; i < end_offset; i++)
            digits[i] = (unsigned char)(i >> shift);
        PMPI_Pack_c(digits, count, datatype, packed, bytes, &(MPI_Count){0}, MPI_COMM_SELF);
        for (MPI_Count i = 0; i < bytes; i++)
            displacements[i] |= (MPI_Count)packed[i] << shift;
    }
    for (MPI_Count i = 0; i < bytes; i++)
        displacements[i] = mini_mpi_get_displacement(section, displacements[i]);
    free(digits);
    free(packed);
    return displacements;
}

/* For any datatype: a struct with one block for each basic element. */
static MPI_Datatype create_irregular_type(const struct section *section, MPI_Count count,
                                          MPI_Datatype datatype, MPI_Count end_offset)
{
    MPI_Count bytes = count * get_type_size(datatype), block_count = 0;
    MPI_Count *displacements = list_displacements(section, count, datatype, bytes, end_offset);
    MPI_Count *lengths = mini_mpi_allocate(bytes, sizeof *lengths);
    MPI_Datatype *types = mini_mpi_allocate(bytes, sizeof *types), result;
    MPI_Datatype *signature = mini_mpi_allocate(bytes, sizeof *signature);
    const MPI_Datatype *end = write_signature(datatype, bytes, signature);
    const MPI_Count *element = displacements;
    for (const MPI_Datatype *basic = signature; basic < end; basic++) {
        MPI_Count size = get_type_size(*basic);
        /* An element that spans a gap can only be transferred as bytes. */
        bool is_split = false;
        for (MPI_Count i = 1; i < size; i++)
            is_split |= element[i] != element[0] + i;
        for (MPI_Count i = 0; i < (is_split ? size : 1); i++) {
            types[block_count] = is_split ? MPI_BYTE : *basic;
            lengths[block_count] = 1;
            displacements[block_count++] = element[i];
        }
        element += size;
    }
    PMPI_Type_create_struct_c(block_count, lengths, displacements, types, &result);
    free(displacements);
    free(lengths);
    free(types);
    free(signature);
    return result;
}

int mini_mpi_create_section_type(const struct descriptor *array, const char *name,
                                 struct section_type *type)
{
    struct section section;
    MPI_Datatype datatype = PMPI_Type_fromint(type->datatype);
    int error = mini_mpi_read_section(array, name, &section);
    /* An invalid count or datatype is left for the C call to report. */
    if (error || is_contiguous(array) || type->count <= 0 || datatype == MPI_DATATYPE_NULL ||
        get_type_size(datatype) == 0)
        return error;

    MPI_Aint lower_bound, extent, true_lower_bound, true_extent;
    PMPI_Type_get_extent(datatype, &lower_bound, &extent);
    PMPI_Type_get_true_extent(datatype, &true_lower_bound, &true_extent);
    __int128 last_element = (__int128)(type->count - 1) * extent;
    __int128 start_offset = true_lower_bound + (extent < 0 ? last_element : 0);
    __int128 end_offset = true_lower_bound + true_extent + (extent > 0 ? last_element : 0);
    if (start_offset < 0 || end_offset > section.total_bytes)
        return mini_mpi_create_error(MPI_ERR_COUNT,
                                     "%s is an array section of %lld bytes, but its count of %lld "
                                     "and its datatype specify bytes %lld to %lld",
                                     name, (long long)section.total_bytes, (long long)type->count,
                                     (long long)start_offset, (long long)end_offset - 1);
    if (end_offset <= section.run_bytes)
        return MPI_SUCCESS;

    bool is_regular =
        extent > 0 && true_lower_bound + true_extent <= extent && section.run_bytes % extent == 0;
    datatype = is_regular
                   ? create_regular_type(&section, type->count, datatype, extent)
                   : create_irregular_type(&section, type->count, datatype, (MPI_Count)end_offset);
    PMPI_Type_commit(&datatype);
    *type = (struct section_type){1, PMPI_Type_toint(datatype), true};
    return MPI_SUCCESS;
}

void mini_mpi_free_section_type(const struct section_type *type)
{
    if (type->is_owned)
        PMPI_Type_free(&(MPI_Datatype){PMPI_Type_fromint(type->datatype)});
}
