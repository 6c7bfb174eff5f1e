#include "libmini_mpi/check/buffer_overlap.h"

#include <stdlib.h>

#include "libmini_mpi/check/checksum.h"
#include "libmini_mpi/datatype/predefined.h"
#include "libmini_mpi/pack/cursor.h"
#include "shm/base/hash.h"

struct span_array {
    struct iovec *items;
    int64_t count;
};

static int compare_span_addresses(const void *a, const void *b)
{
    intptr_t first = (intptr_t)((const struct iovec *)a)->iov_base,
             second = (intptr_t)((const struct iovec *)b)->iov_base;
    return (first > second) - (first < second);
}

static struct span_array list_sorted_spans(const struct buffer *buffer)
{
    struct cursor cursor = cursor_make(buffer);
    struct span_array spans = {};
    while (cursor_get_remaining(&cursor)) {
        int extra_count = (int)min(spans.count + 64, 1 << 24);
        spans.items = reallocate(spans.items, spans.count + extra_count, sizeof *spans.items);
        spans.count += cursor_fill_iovecs(&cursor, cursor_get_remaining(&cursor),
                                          spans.items + spans.count, extra_count);
    }
    int64_t sorted_count = 1;
    while (sorted_count < spans.count &&
           compare_span_addresses(&spans.items[sorted_count - 1], &spans.items[sorted_count]) <= 0)
        sorted_count++;
    if (sorted_count < spans.count)
        qsort(spans.items, spans.count, sizeof *spans.items, compare_span_addresses);
    return spans;
}

static bool is_span_before(const struct iovec *a, const struct iovec *b)
{
    return (intptr_t)a->iov_base + (intptr_t)a->iov_len <= (intptr_t)b->iov_base;
}

static bool find_repeated_bytes(const struct buffer *buffer)
{
    struct span_array spans = list_sorted_spans(buffer);
    int64_t i = 1;
    while (i < spans.count && is_span_before(&spans.items[i - 1], &spans.items[i]))
        i++;
    free(spans.items);
    return i < spans.count;
}

static bool find_shared_bytes(const struct buffer *a, const struct buffer *b)
{
    struct span_array first = list_sorted_spans(a), second = list_sorted_spans(b);
    int64_t i = 0, j = 0;
    while (i < first.count && j < second.count) {
        if (is_span_before(&first.items[i], &second.items[j]))
            i++;
        else if (is_span_before(&second.items[j], &first.items[i]))
            j++;
        else
            break;
    }
    free(first.items);
    free(second.items);
    return i < first.count && j < second.count;
}

/* A buffer, or pair of buffers, found not to overlap. Programs repeat them in every iteration. */
struct overlap_cache_entry {
    intptr_t distance;
    int64_t counts[2];
    const struct datatype *types[2];
    uint32_t handles[2]; /* a freed type's address is reused, but not its handle */
};

NEVER_INLINE static bool test_overlap_cached(const struct buffer *a, const struct buffer *b)
{
    enum { LOG2_CACHE_ENTRIES = 12 };
    static struct overlap_cache_entry disjoint_cache[1 << LOG2_CACHE_ENTRIES];
    struct overlap_cache_entry key = {
        .counts = {a->count}, .types = {a->type}, .handles = {a->type->object.handle}};
    if (b) {
        key.distance = (intptr_t)b->address - (intptr_t)a->address;
        key.counts[1] = b->count;
        key.types[1] = b->type;
        key.handles[1] = b->type->object.handle;
    }
    uint64_t hash = compute_buffer_checksum(&(struct buffer){&key, sizeof key, DATATYPE(BYTE)});
    struct overlap_cache_entry *entry =
        &disjoint_cache[hash_word(hash) >> (64 - LOG2_CACHE_ENTRIES)];
    if (memcmp(entry, &key, sizeof key) == 0)
        return false;
    if (b ? find_shared_bytes(a, b) : find_repeated_bytes(a))
        return true;
    *entry = key;
    return false;
}

bool buffers_share_bytes(const struct buffer *a, const struct buffer *b)
{
    return (a->type->is_contiguous && b->type->is_contiguous) || test_overlap_cached(a, b);
}

bool buffer_has_repeated_bytes(const struct buffer *buffer)
{
    return !buffer->type->is_contiguous && !datatype_is_ascending(buffer->type, buffer->count) &&
           test_overlap_cached(buffer, nullptr);
}
