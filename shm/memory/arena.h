/*
 * The arena: one sparse memfd that holds all the shared memory of a job.
 *
 *     | header | control block | process headers | small segments, by size | large segments |
 *
 * Each process owns ZONE_COUNT zones. A zone is a range of offsets in which segment k covers
 * [2^k, 2^(k+1)), so the highest set bit of an offset identifies its segment.
 *
 * Every process maps the file up to the last small segment. Small segments of equal size are
 * adjacent across processes, so accessing p peers costs neither p mappings nor p page tables. Large
 * segments are appended on demand and mapped on first access, to save address space.
 */
#pragma once

#include <stdatomic.h>

#include "shm/base/descriptor.h"

#define ARENA_FILE_NAME "mini_mpi"

/* A relative pointer (owner process, zone, offset), valid in every process. 0 is null. */
typedef uint64_t arena_ref;

enum arena_zone {
    ZONE_RUNTIME, /* ring buffers, messages and staging buffers */
    ZONE_USER,    /* memory allocated for the program */
    ZONE_COUNT
};

enum {
    ARENA_FIRST_SEGMENT = 13,
    ARENA_FIRST_LARGE_SEGMENT = 18, /* only ZONE_RUNTIME has smaller segments */
    ARENA_OFFSET_BITS = 46,
    ARENA_SEGMENT_COUNT = ARENA_OFFSET_BITS - ARENA_FIRST_SEGMENT,
    PROCESS_HEADER_BYTES = 3072,
};

/* One process's view of an arena. */
struct arena {
    _Atomic int fd; /* the program may close it; see arena_restore_descriptor */
    struct file_id file_id;
    int process_count;
    int self;                      /* this process's index; -1 until arena_attach */
    int node;                      /* preferred NUMA node, or -1 for first touch */
    int64_t single_copy_threshold; /* peers read a user buffer in place from this size */
    struct arena_header *header;
    void *control; /* the job's control block, zero-initialized */
    char *process_headers;
    _Atomic(char *) *segment_bases; /* indexed by arena_get_segment_index; null until mapped */
    int log2_row_length;
};

/* The arena of the job in which this process is a rank. */
extern struct arena arena;

/* Both return 0 or an errno value. EFBIG means that RLIMIT_FSIZE (`ulimit -f`) is too low. */
int arena_create(struct arena *view, int process_count, size_t control_bytes);
int arena_open(struct arena *view, int fd);
/* `view` must not have been passed to arena_attach. */
void arena_close(struct arena *view);

/* Returns arena.fd, reopened if the program has closed it. Calls die() if reopening fails. */
int arena_restore_descriptor(void);

/* Makes `view` the global `arena`, with this process at index `self`. */
void arena_attach(const struct arena *view, int self, int node);

/* PROCESS_HEADER_BYTES at a fixed offset, so peers need no arena_ref to it. Zero-initialized. */
static inline void *arena_get_process_header(const struct arena *view, int process)
{
    return view->process_headers + (size_t)process * PAGE;
}

/* Called by the arena's creator, because a peer may write a header before its owner has started. */
void arena_bind_process_header(const struct arena *view, int process, int node);

/*
 * Creates this process's segment of 2^log2_bytes bytes. On failure returns 0 and sets errno, to
 * EEXIST if the segment exists.
 */
arena_ref arena_add_segment(enum arena_zone zone, int log2_bytes);

/* For this process's ZONE_USER segment of 2^log2_bytes: its file offset, and its remapped base. */
int64_t arena_get_user_file_offset(int log2_bytes);
void arena_set_user_base(int log2_bytes, char *base);

/* Returns the arena_ref of `address` if all `bytes` are in this process's ZONE_USER, else 0. */
arena_ref arena_find_ref(const void *address, size_t bytes);

/* Releases the whole pages within the range to the kernel. They read as zero afterward. */
void arena_decommit(void *address, size_t bytes);

/* Sets arena.node as the preferred NUMA node of the pages that start within the range. */
void arena_prefer_local_node(void *address, size_t bytes);

/* The slow path of arena_get_address. Calls die() if mmap fails. */
char *arena_map_segment(size_t index);

/* Maps the segment of `ref`. Returns false if mmap fails, where arena_get_address would die(). */
bool arena_try_map(arena_ref ref);

static inline int arena_get_owner(arena_ref ref)
{
    return (int)((ref >> ARENA_OFFSET_BITS) / ZONE_COUNT);
}

static inline uint64_t arena_get_offset(arena_ref ref)
{
    return ref & (((uint64_t)1 << ARENA_OFFSET_BITS) - 1);
}

/* `zone_id` is process * ZONE_COUNT + zone. Each segment size has one row of segment_bases. */
static inline size_t arena_get_segment_index(size_t zone_id, int segment)
{
    assert(segment >= ARENA_FIRST_SEGMENT && zone_id < (size_t)arena.process_count * ZONE_COUNT);
    return ((size_t)(segment - ARENA_FIRST_SEGMENT) << arena.log2_row_length) + zone_id;
}

static inline void *arena_get_address(arena_ref ref)
{
    uint64_t offset = arena_get_offset(ref);
    int segment = floor_log2(offset);
    size_t index = arena_get_segment_index(ref >> ARENA_OFFSET_BITS, segment);
    char *base = atomic_load_explicit(&arena.segment_bases[index], memory_order_acquire);
    if (unlikely(!base))
        base = arena_map_segment(index);
    return base + (offset - ((uint64_t)1 << segment));
}
