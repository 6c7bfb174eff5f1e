/* Lists the addresses of a layout's bytes, without accessing them. */
#pragma once

#include <sys/uio.h>

#include "shm/remote_copy/segments.h"

struct layout;

/* Appends `segment` to `list`. Returns how many of its bytes fit; fewer than all end the walk. */
typedef int64_t append_segment_fn(void *list, struct strided_segment segment);

/*
 * Passes `append` the segments that hold packed bytes [position, position + bytes) of a layout at
 * `memory`. Returns how many bytes it accepted.
 */
int64_t layout_walk(const struct layout *layout, intptr_t memory, int64_t position, int64_t bytes,
                    append_segment_fn *append, void *list);

struct iovec_list {
    struct iovec *iovecs;
    int count, capacity;
};

/* Appends each run to a `struct iovec_list`, and merges adjacent runs. */
append_segment_fn append_iovecs;
