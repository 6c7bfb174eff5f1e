/* The heap in ZONE_USER: program memory (MPI_Alloc_mem) that other ranks access directly. */
#pragma once

#include "shm/base/base.h"

/* Size and alignment are at least CACHE_LINE. Returns null and sets errno on failure. */
void *user_heap_allocate(int64_t bytes, int64_t alignment, bool zero);

/* Returns false and has no effect unless `block` is a live result of user_heap_allocate. */
bool user_heap_free(void *block);

/* Returns 0 unless `block` is a live result of user_heap_allocate. */
int64_t user_heap_get_block_size(const void *block);

/* Under --shared-heap, passes a ZONE_USER segment to the preloaded library, or prints a warning. */
void user_heap_share_malloc(void);

/* The interface between libmini_mpi and the preloaded libmini_mpi_heap.so. */
struct shared_heap {
    const char *disabled_reason; /* null if the preloaded library is active */
    int log2_bytes;              /* size of the segment that it requests */
    /* Takes ownership of the segment's `mapping`. Returns the segment's new address, or null. */
    char *(*share)(char *mapping, int fd, int64_t file_offset);
};

extern __attribute__((visibility("default"))) struct shared_heap mini_mpi_shared_heap;
