/* Overlap tests on exactly the bytes that a buffer's datatype selects. */
#pragma once

#include "libmini_mpi/datatype/datatype.h"

/* The bounds of `a` and `b` must overlap. */
bool buffers_share_bytes(const struct buffer *a, const struct buffer *b);
bool buffer_has_repeated_bytes(const struct buffer *buffer);
