/*
 * A hash table of bitmaps, each for an aligned block of 64 bytes. Plane k of a block holds bit k of
 * each byte's count, so bytes that occur once need only plane 0.
 */
#include "libmini_mpi/check/byte_multiset.h"

#include <stdlib.h>

#include "libmini_mpi/pack/cursor.h"
#include "shm/base/hash.h"

enum { BLOCK_BYTES = 64, MIN_SLOT_CAPACITY = 64, SPAN_BATCH = 128 };

struct byte_slot {
    uintptr_t key; /* block address + plane + 1; 0 in an unused slot */
    uint64_t bits;
};

static uintptr_t make_plane_key(uintptr_t block, int plane)
{
    return block + plane + 1;
}

static int64_t get_slot_capacity(const struct byte_multiset *set)
{
    return set->slots ? (int64_t)1 << set->log2_capacity : 0;
}

/* Returns the slot that has `key`, or else the unused slot in which to insert it. */
static struct byte_slot *find_byte_slot(const struct byte_multiset *set, uintptr_t key)
{
    uint64_t index = hash_word_twice(key) >> (64 - set->log2_capacity);
    assert(set->used_count < get_slot_capacity(set));
    while (set->slots[index].key && set->slots[index].key != key)
        index = (index + 1) & (get_slot_capacity(set) - 1);
    return &set->slots[index];
}

/* Drops the slots whose bits are all zero, and leaves the table at most a third full. */
static void rehash_slots(struct byte_multiset *set)
{
    struct byte_slot *old_slots = set->slots;
    int64_t old_capacity = get_slot_capacity(set);
    set->log2_capacity = ceil_log2(max(3 * set->nonzero_count, MIN_SLOT_CAPACITY));
    set->slots = allocate((size_t)1 << set->log2_capacity, sizeof *set->slots);
    set->used_count = set->nonzero_count;
    for (int64_t i = 0; i < old_capacity; i++)
        if (old_slots[i].bits)
            *find_byte_slot(set, old_slots[i].key) = old_slots[i];
    free(old_slots);
}

/* Inverts the bits of `mask` in the slot of `key`. Returns the slot's previous bits. */
static uint64_t toggle_bits(struct byte_multiset *set, uintptr_t key, uint64_t mask)
{
    if (2 * set->used_count >= get_slot_capacity(set))
        rehash_slots(set);
    struct byte_slot *slot = find_byte_slot(set, key);
    uint64_t previous = slot->bits;
    set->used_count += !slot->key;
    *slot = (struct byte_slot){key, previous ^ mask};
    set->nonzero_count += !previous - !slot->bits;
    return previous;
}

/* A block_visitor returns the bits of `mask` that end the walk, or 0 to continue. */
typedef uint64_t block_visitor(struct byte_multiset *set, uintptr_t block, uint64_t mask);

static uint64_t increment_counts(struct byte_multiset *set, uintptr_t block, uint64_t carry)
{
    int plane = 0;
    while (carry)
        carry &= toggle_bits(set, make_plane_key(block, plane++), carry);
    set->plane_count = (int)max(set->plane_count, plane);
    return 0;
}

static uint64_t decrement_counts(struct byte_multiset *set, uintptr_t block, uint64_t borrow)
{
    for (int plane = 0; borrow; plane++)
        borrow &= ~toggle_bits(set, make_plane_key(block, plane), borrow);
    return 0;
}

static uint64_t test_counts(struct byte_multiset *set, uintptr_t block, uint64_t mask)
{
    uint64_t present = 0;
    for (int plane = 0; plane < set->plane_count; plane++)
        present |= find_byte_slot(set, make_plane_key(block, plane))->bits;
    return present & mask;
}

/* Returns whether `visit` ended the walk, and if so stores the first matching byte in `address`. */
static ALWAYS_INLINE bool visit_blocks(struct byte_multiset *set, const struct buffer *buffer,
                                       block_visitor *visit, void **address)
{
    struct iovec spans[SPAN_BATCH];
    for (struct cursor cursor = cursor_make(buffer); cursor_get_remaining(&cursor);) {
        int span_count =
            cursor_fill_iovecs(&cursor, cursor_get_remaining(&cursor), spans, SPAN_BATCH);
        for (const struct iovec *span = spans; span < spans + span_count; span++) {
            uintptr_t start = (uintptr_t)span->iov_base;
            for (int64_t remaining_bytes = (int64_t)span->iov_len; remaining_bytes > 0;) {
                int offset = (int)(start % BLOCK_BYTES);
                int length = (int)min(remaining_bytes, BLOCK_BYTES - offset);
                uint64_t mask = UINT64_MAX >> (BLOCK_BYTES - length) << offset;
                uint64_t found = visit(set, start - offset, mask);
                if (found) {
                    *address = (void *)(start - offset + __builtin_ctzll(found));
                    return true;
                }
                start += length;
                remaining_bytes -= length;
            }
        }
    }
    return false;
}

void byte_multiset_add(struct byte_multiset *set, const struct buffer *buffer)
{
    visit_blocks(set, buffer, increment_counts, nullptr);
}

void byte_multiset_remove(struct byte_multiset *set, const struct buffer *buffer)
{
    visit_blocks(set, buffer, decrement_counts, nullptr);
    if (set->nonzero_count == 0) {
        free(set->slots);
        *set = (struct byte_multiset){};
    } else if (get_slot_capacity(set) > 16 * max(set->nonzero_count, MIN_SLOT_CAPACITY)) {
        rehash_slots(set);
    }
}

bool byte_multiset_find(struct byte_multiset *set, const struct buffer *buffer, void **address)
{
    return visit_blocks(set, buffer, test_counts, address);
}
