/* The "external32" representation: big-endian, unpadded, with the sizes that the standard fixes. */
#pragma once

#include "libmini_mpi/datatype/datatype.h"

/* Writes count * external_size bytes. MPI_ERR_CONVERSION if an integer is out of range. */
int external32_pack(const struct buffer *from, void *external);

/* Unpacks the whole values that fit in both `bytes` and `to`. Returns their native size. */
int64_t external32_unpack(const void *external, int64_t bytes, const struct buffer *to);

/*
 * Packs or unpacks the whole values that fit in *bytes of `external`, starting at native byte
 * *position. Advances *position, and sets *bytes to the external size of those values.
 */
int external32_convert_partial(const struct buffer *native, int64_t *position, char *external,
                               int64_t *bytes, bool packing);

/*
 * The committed type of MPI_BYTEs that gives the offsets of the data of `type` in an external32
 * file. It lives as long as `type`, and may be retained.
 */
int external32_get_file_type(struct datatype *type, struct datatype **result);
