/*
 * A thread-safe allocator for program memory that other ranks may map. It divides regions into
 * extents, and stores its metadata outside the regions, where a buffer overrun cannot corrupt it.
 *
 * It does not depend on the arena, so that the preloaded shared heap can also use it.
 */
#pragma once

#include <pthread.h>

#include "shm/base/descriptor.h"
#include "shm/base/list.h"

constexpr int64_t HEAP_CACHE_BYTES = 64 * MIB; /* limit on free memory that stays resident */
constexpr int64_t HEAP_CHUNK = 2 * MIB;        /* granularity of core dumps and of huge pages */

enum { HEAP_BIN_COUNT = 192 };

struct heap_region {
    alignas(2 * CACHE_LINE) char *base;
    int64_t bytes;
    struct heap *heap;
    int fd; /* the mapped file, or -1 while the region is private */
    struct file_id file_id;
    int64_t file_offset;
    _Atomic bool retired;         /* blocks can be freed, but not allocated */
    struct extent *first_extent;  /* at offset 0; merging never removes it */
    struct extent **used_extents; /* indexed by offset >> log2_min_block */
    char *snapshot;               /* a private copy, during fork() */
    struct heap_region *next;
};

struct heap_bins {
    uint64_t nonempty_mask[HEAP_BIN_COUNT / 64];
    struct list lists[HEAP_BIN_COUNT];
};

struct heap {
    /* Every thread's free() reads `regions`, so it shares no cache line with the mutable fields. */
    alignas(2 * CACHE_LINE) _Atomic(struct heap_region *) regions;
    alignas(2 * CACHE_LINE) pthread_mutex_t mutex;
    int log2_min_block;
    int64_t cache_bytes;
    bool huge_pages;         /* allocation collapses shared memory, which commits it */
    bool unlocks_free_pages; /* munlock free pages to release them, as munmap would */
    struct heap_bins dirty, clean;
    struct list dirty_lru;
    int64_t dirty_bytes, used_bytes;
    struct extent *spare_extents;
};

/* The minimum block size is 2^log2_min_block, which must be at least CACHE_LINE. */
void heap_init(struct heap *heap, int log2_min_block, int64_t cache_bytes);

/*
 * Adds untouched private memory. `bytes` is a multiple of HEAP_CHUNK. Returns null if the metadata
 * cannot be allocated.
 */
struct heap_region *heap_add_region(struct heap *heap, char *base, int64_t bytes);

/*
 * Records that `region` is a shared mapping of `fd`. If `mapping` is not region->base, copies the
 * blocks in use to `mapping` and remaps it at region->base; no other thread may run meanwhile.
 */
bool heap_share_region(struct heap_region *region, char *mapping, int fd, int64_t file_offset);

/* Stops allocation from `region`. The caller holds the heap's mutex. */
void heap_retire_region(struct heap_region *region);

/* `alignment` is a power of two. Returns null if no free extent fits. */
void *heap_allocate(struct heap *heap, int64_t bytes, int64_t alignment, bool zero);

/* Returns false and has no effect unless `block` is allocated. */
bool heap_free(struct heap_region *region, void *block);

/* Returns 0 unless `block` is allocated. Lock-free. */
int64_t heap_get_block_size(const struct heap_region *region, const void *block);

/* Unlocks the region's pages, then calls `lock` for each block in use. */
void heap_lock_used_blocks(struct heap_region *region, bool (*lock)(void *block, size_t bytes));

/* Applies MADV_COLLAPSE to the chunks that overlap the range, which commits them as huge pages. */
void heap_collapse_pages(const struct heap_region *region, const char *start, int64_t bytes);
bool heap_can_collapse(void);

/* Searches the `count` elements of `heaps`. Returns null if no region contains `address`. */
static inline struct heap_region *heap_find_region(const struct heap *heaps, int count,
                                                   const void *address)
{
    for (int i = 0; i < count; i++)
        for (struct heap_region *region = heaps[i].regions; region; region = region->next)
            if ((uintptr_t)address - (uintptr_t)region->base < (uintptr_t)region->bytes)
                return region;
    return nullptr;
}

/* Makes fork() give the child a private copy of the shared regions. Call once per library. */
void heap_register_fork_handlers(struct heap *heaps, int count);
