/*
 * Interposes mlockall, which would commit the whole range of this rank's heap and of each mapped
 * peer heap. This version locks only the allocated blocks, as for the C library's heap.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm/heap/user_heap.h"
#include "tools/shared_heap/shared_heap.h"

bool lock_block(void *block, size_t bytes)
{
    return mlock2(block, bytes, preload.mlockall_flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0) == 0;
}

void lock_used_blocks(void)
{
    for (struct heap *heap = heaps; heap < heaps + HEAP_COUNT; heap++)
        for (struct heap_region *region = heap->regions; region; region = region->next)
            heap_lock_used_blocks(region, lock_block);
}

/* Commits every mapping except those of the heap and the arena, which stay locked on fault. */
static void populate_other_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char *line = nullptr;
    void *start, *end;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;)
        if (sscanf(line, "%p-%p", &start, &end) == 2 && !find_region(start) &&
            !strstr(line, " /memfd:mini_mpi "))
            mlock(start, (char *)end - (char *)start);
    free(line);
    fclose(maps);
}

EXPORT int mlockall(int flags)
{
    bool defers_population = !mini_mpi_shared_heap.disabled_reason && !(flags & MCL_ONFAULT);
    if (syscall(SYS_mlockall, defers_population ? flags | MCL_ONFAULT : flags) != 0)
        return -1;
    preload.mlockall_flags = flags;
    /* Without MCL_CURRENT, mlockall changes only the default for later mappings. */
    if (defers_population && flags & MCL_FUTURE)
        syscall(SYS_mlockall, MCL_FUTURE);
    if (defers_population && flags & MCL_CURRENT)
        populate_other_mappings();
    if (flags & MCL_CURRENT)
        lock_used_blocks();
    return 0;
}

EXPORT int munlockall(void)
{
    reset_mlockall_flags();
    return (int)syscall(SYS_munlockall);
}

void reset_mlockall_flags(void)
{
    preload.mlockall_flags = 0;
}
