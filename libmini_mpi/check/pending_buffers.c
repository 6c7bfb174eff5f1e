/*
 * Buffers whose bounds overlap are compared in pairs, which buffers_share_bytes caches, so a halo
 * exchange costs the same at any size. Pairs are quadratic in number, so after MAX_COMPARISONS a
 * buffer is indexed by the byte instead. The total time is then linear in the data.
 */
#include "libmini_mpi/check/pending_buffers.h"

#include "libmini_mpi/check/buffer_overlap.h"
#include "libmini_mpi/check/byte_multiset.h"
#include "libmini_mpi/datatype/predefined.h"

/* More than the 52 buffers of a 3-D halo exchange. */
enum { MAX_COMPARISONS = 64 };

struct buffer_set {
    struct interval_set unindexed, indexed;
    struct byte_multiset bytes; /* of the buffers in `indexed` */
};

static struct buffer_set buffer_sets[] = {
    {EMPTY_INTERVAL_SET(buffer_sets[BUFFER_READ].unindexed),
     EMPTY_INTERVAL_SET(buffer_sets[BUFFER_READ].indexed),
     {}},
    {EMPTY_INTERVAL_SET(buffer_sets[BUFFER_WRITTEN].unindexed),
     EMPTY_INTERVAL_SET(buffer_sets[BUFFER_WRITTEN].indexed),
     {}},
};

static struct pending_buffer *get_pending_buffer(struct interval *bounds)
{
    return (struct pending_buffer *)bounds;
}

static bool accept_any_interval(struct interval *, struct interval *)
{
    return true;
}

static bool intervals_share_bytes(struct interval *a, struct interval *b)
{
    return buffers_share_bytes(&get_pending_buffer(a)->buffer, &get_pending_buffer(b)->buffer);
}

/* Also returns true once either buffer has exceeded MAX_COMPARISONS. */
static bool may_share_bytes(struct interval *a, struct interval *b)
{
    return ++get_pending_buffer(a)->comparison_count > MAX_COMPARISONS ||
           ++get_pending_buffer(b)->comparison_count > MAX_COMPARISONS ||
           intervals_share_bytes(a, b);
}

static void add_indexed_buffer(struct buffer_set *set, struct pending_buffer *buffer)
{
    buffer->indexed = true;
    intervals_add(&set->indexed, &buffer->bounds);
    byte_multiset_add(&set->bytes, &buffer->buffer);
}

/* Indexes all buffers of `set` whose bounds overlap `range`. */
static NEVER_INLINE void index_buffers_in_range(struct buffer_set *set, struct interval *range)
{
    for (struct interval *found;
         (found = intervals_find(&set->unindexed, range, accept_any_interval));) {
        intervals_remove(&set->unindexed, found);
        add_indexed_buffer(set, get_pending_buffer(found));
    }
}

static NEVER_INLINE const struct pending_buffer *
find_indexed_conflict(struct buffer_set *set, struct pending_buffer *buffer)
{
    if (!intervals_find(&set->indexed, &buffer->bounds, accept_any_interval))
        return nullptr;
    /* `buffer` interleaves with many buffers, so later ones will probably interleave with it. */
    buffer->indexed = true;
    void *address;
    if (!byte_multiset_find(&set->bytes, &buffer->buffer, &address))
        return nullptr;
    struct pending_buffer byte = {
        .bounds = {.low = (intptr_t)address, .high = (intptr_t)address + 1},
        .buffer = {address, 1, DATATYPE(BYTE)}};
    return get_pending_buffer(intervals_find(&set->indexed, &byte.bounds, intervals_share_bytes));
}

static ALWAYS_INLINE const struct pending_buffer *
find_buffer_conflict(struct buffer_set *set, struct pending_buffer *buffer)
{
    if (unlikely(intervals_find(&set->unindexed, &buffer->bounds, may_share_bytes)))
        index_buffers_in_range(set, &buffer->bounds);
    return unlikely(set->bytes.slots) ? find_indexed_conflict(set, buffer) : nullptr;
}

const struct pending_buffer *pending_buffers_add(struct pending_buffer *buffer)
{
    buffer->indexed = false;
    buffer->comparison_count = 0;
    const struct pending_buffer *conflict =
        find_buffer_conflict(&buffer_sets[BUFFER_WRITTEN], buffer);
    if (!conflict && buffer->use == BUFFER_WRITTEN)
        conflict = find_buffer_conflict(&buffer_sets[BUFFER_READ], buffer);
    if (conflict)
        return conflict;
    if (unlikely(buffer->indexed))
        add_indexed_buffer(&buffer_sets[buffer->use], buffer);
    else
        intervals_add(&buffer_sets[buffer->use].unindexed, &buffer->bounds);
    return nullptr;
}

void pending_buffers_remove(struct pending_buffer *buffer)
{
    struct buffer_set *set = &buffer_sets[buffer->use];
    intervals_remove(buffer->indexed ? &set->indexed : &set->unindexed, &buffer->bounds);
    if (unlikely(buffer->indexed))
        byte_multiset_remove(&set->bytes, &buffer->buffer);
}
