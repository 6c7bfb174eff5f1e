/*
 * Allocates blocks from this process's ZONE_RUNTIME. Sizes round up to a power of two. A pool is
 * not thread-safe, and a block must be freed to the pool that allocated it.
 *
 * Free memory above IDLE_BUDGET is released to the kernel. Once the small segments are exhausted,
 * blocks of up to a page come from slabs, which are released as a whole.
 */
#pragma once

#include "shm/base/burst_timer.h"
#include "shm/base/list.h"
#include "shm/memory/arena.h"

enum { MAX_SLAB_CLASS = 12 };

/* The arrays are indexed by size class, which is log2 of the block size. */
struct pool {
    arena_ref resident[ARENA_OFFSET_BITS]; /* free lists, linked through the first word */
    struct block_stack {
        arena_ref *blocks;
        int count, capacity;
    } decommitted[ARENA_OFFSET_BITS];      /* free blocks whose pages are released */
    struct list slabs[MAX_SLAB_CLASS + 1]; /* slabs with a free block; zero until used */
    int64_t idle_bytes;                    /* total of `resident` blocks above a page */
    int64_t growth_bytes;                  /* net allocation of such blocks since its minimum */
    bool in_burst; /* growth_bytes has exceeded IDLE_BUDGET since the last drain */
    struct burst_timer timer;
};

/*
 * The block is uninitialized, and aligned to its size class or to PAGE, whichever is less. Calls
 * die() if the arena cannot grow.
 */
arena_ref pool_allocate(struct pool *pool, int64_t bytes);
void pool_free(struct pool *pool, arena_ref block, int64_t bytes);

/* Releases the memory that pool_free has deferred, if burst_timer_try_expire says it is due. */
void pool_release_deferred(struct pool *pool, bool idle);
