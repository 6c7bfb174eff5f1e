/* MPI_Pack and MPI_Unpack, inline because programs call them for a few bytes at a time. */
#pragma once

#include "libmini_mpi/core/error.h"
#include "libmini_mpi/pack/cursor.h"

/* Returns the error for a failed pack_check_buffer. `prefix` is "in" or "out", as in `inbuf`. */
int pack_report_buffer_error(const void *packed, int64_t size, int64_t position, int64_t bytes,
                             const char *prefix) COLD;

static ALWAYS_INLINE int pack_check_buffer(const void *packed, int64_t size, int64_t position,
                                           int64_t bytes, const char *prefix)
{
    if (likely(position >= 0 && position <= size && bytes <= size - position &&
               ((uintptr_t)packed > (uintptr_t)MPI_IN_PLACE || bytes == 0)))
        return MPI_SUCCESS;
    return pack_report_buffer_error(packed, size, position, bytes, prefix);
}

/* Advances *position by `bytes`, and returns the address of the old position in `packed`. */
static inline char *pack_advance_position(const void *packed, int64_t *position, int64_t bytes)
{
    *position += bytes;
    return (char *)((intptr_t)packed + *position - bytes);
}

static ALWAYS_INLINE int pack_elements(const struct buffer *inbuf, void *outbuf, int64_t outsize,
                                       int64_t *position)
{
    struct cursor from = cursor_make(inbuf);
    TRY(pack_check_buffer(outbuf, outsize, *position, from.end, "out"));
    cursor_pack(&from, pack_advance_position(outbuf, position, from.end), from.end);
    return MPI_SUCCESS;
}

static ALWAYS_INLINE int unpack_elements(const void *inbuf, int64_t insize, int64_t *position,
                                         const struct buffer *outbuf)
{
    struct cursor to = cursor_make(outbuf);
    TRY(pack_check_buffer(inbuf, insize, *position, to.end, "in"));
    cursor_unpack(&to, pack_advance_position(inbuf, position, to.end), to.end);
    return MPI_SUCCESS;
}
