#include "shm/heap/user_heap.h"

#include <errno.h>
#include <stdio.h>
#include <sys/sysinfo.h>

#include "shm/heap/heap.h"
#include "shm/memory/arena.h"

#pragma weak mini_mpi_shared_heap

static struct heap heap;

/* A constructor, so that a child has its private copy before the program's fork handlers run. */
__attribute__((constructor)) static void init_user_heap(void)
{
    heap_init(&heap, floor_log2(CACHE_LINE), HEAP_CACHE_BYTES);
    heap_register_fork_handlers(&heap, 1);
}

/* The kernel grants a sparse file of any size, and OOM-kills the job when the pages are touched. */
static bool fits_system_memory(int64_t bytes)
{
    if (bytes < 256 * MIB)
        return true;
    struct sysinfo info;
    sysinfo(&info);
    return (uint64_t)bytes / info.mem_unit <= info.totalram + info.totalswap;
}

static bool grow_user_heap(int64_t bytes)
{
    /* Growing by 1.5 times used_bytes keeps the segment count low, and so arena_find_ref fast. */
    int log2_bytes = ceil_log2(max(max(bytes, heap.used_bytes * 3 / 2), 2 * HEAP_CHUNK));
    arena_ref segment;
    while (!(segment = arena_add_segment(ZONE_USER, log2_bytes)) && errno == EEXIST)
        log2_bytes++;
    if (!segment)
        return false;
    char *base = arena_get_address(segment);
    struct heap_region *region = heap_add_region(&heap, base, (int64_t)1 << log2_bytes);
    return region &&
           heap_share_region(region, base, arena.fd, arena_get_user_file_offset(log2_bytes));
}

void *user_heap_allocate(int64_t bytes, int64_t alignment, bool zero)
{
    if (!fits_system_memory(max(bytes, alignment))) {
        errno = ENOMEM;
        return nullptr;
    }
    bytes = max(bytes, CACHE_LINE);
    void *block = heap_allocate(&heap, bytes, alignment, zero);
    if (!block && grow_user_heap(bytes + max(alignment - CACHE_LINE, 0)))
        block = heap_allocate(&heap, bytes, alignment, zero);
    return block;
}

bool user_heap_free(void *block)
{
    struct heap_region *region = heap_find_region(&heap, 1, block);
    return region && heap_free(region, block);
}

int64_t user_heap_get_block_size(const void *block)
{
    const struct heap_region *region = heap_find_region(&heap, 1, block);
    return region ? heap_get_block_size(region, block) : 0;
}

/* Returns null, or the reason that malloc's memory stays private. */
static const char *attach_preloaded_heap(const struct shared_heap *preloaded)
{
    if (!preloaded)
        return "libmini_mpi_heap.so is not loaded. Link without -static, and use mpiexec or add "
               "the library to LD_PRELOAD";
    if (preloaded->disabled_reason)
        return preloaded->disabled_reason;
    int log2_bytes = preloaded->log2_bytes;
    arena_ref segment = arena_add_segment(ZONE_USER, log2_bytes);
    char *base = nullptr;
    if (segment)
        base = preloaded->share(arena_get_address(segment), arena.fd,
                                arena_get_user_file_offset(log2_bytes));
    if (!base)
        return "its memory cannot be mapped (see `ulimit -f` and vm.overcommit_memory)";
    arena_set_user_base(log2_bytes, base);
    return nullptr;
}

void user_heap_share_malloc(void)
{
    const char *error_message = attach_preloaded_heap(&mini_mpi_shared_heap);
    if (error_message && arena.self == 0)
        fprintf(stderr, "mini_mpi: running without the shared heap, because %s\n", error_message);
}
