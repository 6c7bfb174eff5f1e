/* A multiset of byte addresses. An operation takes time linear in the size of its buffer. */
#pragma once

#include "libmini_mpi/datatype/datatype.h"

/* Empty when zeroed. */
struct byte_multiset {
    struct byte_slot *slots;
    int log2_capacity;
    int64_t used_count, nonzero_count; /* slots with a key, and those that also have a bit set */
    int plane_count;
};

void byte_multiset_add(struct byte_multiset *set, const struct buffer *buffer);
/* `buffer` must have been added. */
void byte_multiset_remove(struct byte_multiset *set, const struct buffer *buffer);

/* Whether a byte of `buffer` is in the set. If so, stores the address of one. */
bool byte_multiset_find(struct byte_multiset *set, const struct buffer *buffer, void **address);
