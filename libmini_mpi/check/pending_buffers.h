/* The buffers of all pending operations, and the search for one that conflicts with a new one. */
#pragma once

#include "libmini_mpi/check/intervals.h"
#include "libmini_mpi/datatype/datatype.h"

enum buffer_use { BUFFER_READ, BUFFER_WRITTEN };

struct pending_buffer {
    struct interval bounds; /* first, so that an interval converts to its buffer */
    struct buffer buffer;
    enum buffer_use use;
    bool indexed;         /* its bytes are in a byte_multiset */
    int comparison_count; /* pairwise comparisons so far */
};

/*
 * Returns a pending buffer that shares a byte with `buffer`, where at least one of the two is
 * written. If there is none, adds `buffer` and returns null.
 */
const struct pending_buffer *pending_buffers_add(struct pending_buffer *buffer);
void pending_buffers_remove(struct pending_buffer *buffer);
