/* Internal declarations of libmini_mpi_heap.so, the preloaded library behind --shared-heap. */
#pragma once

#include <stdatomic.h>

#include "shm/heap/heap.h"

#define THREAD_LOCAL thread_local __attribute__((tls_model("initial-exec")))
#define EXPORT __attribute__((visibility("default")))

/*
 * Smaller blocks gain little from single-copy transfers. Larger blocks would not fit in the heap's
 * cache, and new private pages fault in faster than shared ones.
 */
constexpr int64_t MIN_BLOCK_BYTES = 32 * KIB;
constexpr int64_t MAX_BLOCK_BYTES = 40 * MIB;

/* Shared huge pages are committed on allocation, so they are limited to this many bytes. */
constexpr int64_t HUGE_PAGE_BUDGET = 512 * MIB;

/*
 * heaps[0] has most of the memory. Additional threads allocate small blocks from the other heaps,
 * which avoids lock contention and the migration of cached blocks between cores.
 */
enum { HEAP_COUNT = 17 };
constexpr int64_t MAX_THREAD_BLOCK_BYTES = 512 * KIB;
constexpr int64_t THREAD_CACHE_BYTES = 4 * MIB;

extern struct heap heaps[HEAP_COUNT];

struct preload_state {
    _Atomic uintptr_t low, high;     /* bounds of all regions */
    _Atomic bool enabled;            /* the heap has a region */
    _Atomic bool malloc_intercepted; /* an eligible request has reached this library */
    _Atomic bool mprotect_called;    /* the program has called mprotect on the heap */
    _Atomic int mlockall_flags;      /* of the mlockall call in effect, or 0 */
    pthread_key_t thread_count_key;  /* points to the thread count of a thread's heap */
};

extern struct preload_state preload;

/* The destructor of `thread_count_key`. */
void release_thread_heap(void *thread_count);

/* Registers the heaps' fork handlers. Idempotent. */
void register_fork_handlers(void);

/* Both lock pages according to `mlockall_flags`. */
bool lock_block(void *block, size_t bytes);
void lock_used_blocks(void);

/* For the child of a fork, which inherits no memory lock. */
void reset_mlockall_flags(void);

static ALWAYS_INLINE struct heap_region *find_region(const void *address)
{
    if (likely((uintptr_t)address < preload.low || (uintptr_t)address >= preload.high))
        return nullptr;
    return heap_find_region(heaps, HEAP_COUNT, address);
}
