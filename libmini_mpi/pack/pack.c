/* Packed sizes, and packing to external32. */
#include "libmini_mpi/pack/pack.h"

#include <inttypes.h>
#include <string.h>

#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/pack/external32.h"

int pack_report_buffer_error(const void *packed, int64_t size, int64_t position, int64_t bytes,
                             const char *prefix)
{
    if (size < 0)
        return fail(MPI_ERR_ARG, "%ssize is %" PRId64 ", but must not be negative", prefix, size);
    if (position < 0 || position > size)
        return fail(MPI_ERR_ARG, "position is %" PRId64 ", outside the %" PRId64 " bytes of %sbuf",
                    position, size, prefix);
    if (bytes > size - position)
        return fail(MPI_ERR_TRUNCATE,
                    "%ssize is %" PRId64 ", but the data needs %" PRId64
                    " bytes from position %" PRId64,
                    prefix, size, bytes, position);
    return fail(MPI_ERR_ARG, "%sbuf is %s", prefix, packed ? "MPI_IN_PLACE" : "NULL");
}

static int compute_packed_size(int64_t incount, int64_t element_size, int64_t *size)
{
    if (ckd_mul(size, incount, element_size))
        return fail(MPI_ERR_COUNT,
                    "incount is %" PRId64 ", which with %" PRId64
                    " bytes per element overflows 64 bits",
                    incount, element_size);
    return MPI_SUCCESS;
}

int mpi_pack_size(int64_t incount, struct datatype *datatype, struct comm *, int64_t *size)
{
    return compute_packed_size(incount, datatype->size, size);
}

int mpi_pack_external_size(const char *datarep, int64_t incount, struct datatype *datatype,
                           int64_t *size)
{
    if (strcmp(datarep, "external32") != 0)
        return fail(MPI_ERR_UNSUPPORTED_DATAREP, "datarep is \"%s\", not \"external32\"", datarep);
    return compute_packed_size(incount, datatype->external_size, size);
}

int mpi_pack_external(const char *datarep, const struct buffer *inbuf, void *outbuf,
                      int64_t outsize, int64_t *position)
{
    int64_t bytes;
    TRY(mpi_pack_external_size(datarep, inbuf->count, inbuf->type, &bytes));
    TRY(pack_check_buffer(outbuf, outsize, *position, bytes, "out"));
    TRY(external32_pack(inbuf, (char *)((intptr_t)outbuf + *position)));
    *position += bytes;
    return MPI_SUCCESS;
}

int mpi_unpack_external(const char *datarep, const void *inbuf, int64_t insize, int64_t *position,
                        const struct buffer *outbuf)
{
    int64_t bytes;
    TRY(mpi_pack_external_size(datarep, outbuf->count, outbuf->type, &bytes));
    TRY(pack_check_buffer(inbuf, insize, *position, bytes, "in"));
    external32_unpack(pack_advance_position(inbuf, position, bytes), bytes, outbuf);
    return MPI_SUCCESS;
}
