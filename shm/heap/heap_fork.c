/*
 * Preserves fork() semantics for a heap's shared regions, which are MADV_DONTFORK. The parent
 * copies them to private memory before the fork, and the child remaps each copy at its region's
 * base.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shm/heap/heap.h"
#include "shm/memory/sparse.h"

/* A range of a region whose protection the program has changed with mprotect. */
struct protection {
    char *start;
    size_t bytes;
    int flags;
    struct protection *next;
};

static struct heap *registered_heaps;
static int registered_heap_count;
static struct protection *protections;

/* Reads the file instead of the mapping, which skips holes and ignores page protections. */
static bool read_region(const struct heap_region *region, char *copy)
{
    descriptor_verify(region->fd, region->file_id, "shared memory that fork must copy");
    off_t end = region->file_offset + region->bytes;
    off_t offset = lseek(region->fd, region->file_offset, SEEK_DATA);
    for (; offset >= 0 && offset < end; offset = lseek(region->fd, offset, SEEK_DATA)) {
        for (off_t hole = min(lseek(region->fd, offset, SEEK_HOLE), end); offset < hole;) {
            ssize_t read_bytes =
                pread(region->fd, copy + (offset - region->file_offset), hole - offset, offset);
            if (read_bytes <= 0)
                return false;
            offset += read_bytes;
        }
    }
    return offset >= 0 || errno == ENXIO;
}

static void create_region_snapshot(struct heap_region *region)
{
    region->snapshot = map_sparse_private(region->bytes);
    if (region->snapshot != MAP_FAILED && !read_region(region, region->snapshot)) {
        munmap(region->snapshot, region->bytes);
        region->snapshot = MAP_FAILED;
    }
}

static void destroy_region_snapshot(struct heap_region *region)
{
    if (region->snapshot != MAP_FAILED)
        munmap(region->snapshot, region->bytes);
}

static void install_region_snapshot(struct heap_region *region)
{
    if (region->snapshot == MAP_FAILED ||
        mremap(region->snapshot, region->bytes, region->bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
               region->base) == MAP_FAILED) {
        /* Not die(), which would print the parent's buffered output a second time. */
        dprintf(STDERR_FILENO,
                "mini_mpi: cannot copy %lld bytes of shared memory for the child of fork\n",
                (long long)region->bytes);
        _exit(EXIT_FAILURE);
    }
    region->fd = -1;
    heap_retire_region(region);
}

/* Returns whether any region is shared. */
static bool visit_shared_regions(void (*visit)(struct heap_region *region))
{
    bool found = false;
    for (int i = 0; i < registered_heap_count; i++)
        for (struct heap_region *region = registered_heaps[i].regions; region;
             region = region->next)
            if (region->fd >= 0) {
                visit(region);
                found = true;
            }
    return found;
}

static void record_protections(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    void *start, *end;
    char mode[5];
    while (fscanf(maps, "%p-%p %4s%*[^\n]", &start, &end, mode) == 3) {
        if (mode[3] != 's' || strcmp(mode, "rw-s") == 0 ||
            !heap_find_region(registered_heaps, registered_heap_count, start))
            continue;
        struct protection *protection = allocate(1, sizeof *protection);
        int flags = (mode[0] == 'r' ? PROT_READ : 0) | (mode[1] == 'w' ? PROT_WRITE : 0) |
                    (mode[2] == 'x' ? PROT_EXEC : 0);
        *protection = (struct protection){start, (char *)end - (char *)start, flags, protections};
        protections = protection;
    }
    fclose(maps);
}

static void prepare_heap_fork(void)
{
    for (int i = 0; i < registered_heap_count; i++)
        pthread_mutex_lock(&registered_heaps[i].mutex);
    if (visit_shared_regions(create_region_snapshot))
        record_protections();
}

static void finish_heap_fork(void)
{
    while (protections) {
        struct protection *next = protections->next;
        free(protections);
        protections = next;
    }
    for (int i = 0; i < registered_heap_count; i++)
        pthread_mutex_unlock(&registered_heaps[i].mutex);
}

static void finish_fork_in_parent(void)
{
    visit_shared_regions(destroy_region_snapshot);
    finish_heap_fork();
}

static void finish_fork_in_child(void)
{
    visit_shared_regions(install_region_snapshot);
    for (const struct protection *protection = protections; protection;
         protection = protection->next)
        mprotect(protection->start, protection->bytes, protection->flags);
    finish_heap_fork();
}

void heap_register_fork_handlers(struct heap *heaps, int count)
{
    registered_heaps = heaps;
    registered_heap_count = count;
    pthread_atfork(prepare_heap_fork, finish_fork_in_parent, finish_fork_in_child);
}
