/* Fletcher's checksum per vector lane: it detects any changed word and nearly any reordering. */
#pragma once

#include "libmini_mpi/datatype/datatype.h"

/* Covers exactly the bytes that the datatype of `buffer` selects. */
uint64_t compute_buffer_checksum(const struct buffer *buffer);
