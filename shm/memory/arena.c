#include "shm/memory/arena.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm/memory/numa.h"
#include "shm/memory/sparse.h"

/* A hash of the sources, so that a process rejects an arena from a build with another layout. */
extern const uint64_t ARENA_MAGIC;
constexpr uint64_t FILE_BYTES = (uint64_t)1 << 56;

struct arena_header {
    uint64_t magic;
    uint64_t process_count;
    uint64_t process_headers_offset;
    uint64_t file_bytes;
    _Atomic uint64_t used_bytes;
    pid_t creator;
    int creator_fd;
};

struct process_page {
    char header[PROCESS_HEADER_BYTES];
    /* Written before any arena_ref into the segment is published, so plain accesses suffice. */
    uint64_t segment_offsets[ZONE_COUNT][ARENA_SEGMENT_COUNT];
};
static_assert(sizeof(struct process_page) <= PAGE, "struct process_page must fit in PAGE");

struct arena arena = {.fd = -1, .self = -1};

/* Bit k is set if this process's ZONE_USER has a segment of 2^k bytes. */
static _Atomic uint64_t user_segment_mask;

/* The file offset of the small segments of size `bytes`, after the headers and smaller segments. */
static size_t get_small_segments_offset(const struct arena_header *header, size_t bytes)
{
    return header->process_headers_offset +
           header->process_count * (PAGE + bytes - (1 << ARENA_FIRST_SEGMENT));
}

static size_t get_fixed_mapping_bytes(const struct arena_header *header)
{
    return get_small_segments_offset(header, 1 << ARENA_FIRST_LARGE_SEGMENT);
}

static size_t get_segment_bytes(size_t index)
{
    return (size_t)1 << ((index >> arena.log2_row_length) + ARENA_FIRST_SEGMENT);
}

static size_t get_zone_id(size_t index)
{
    return index & (((size_t)1 << arena.log2_row_length) - 1);
}

static void *map_arena_range(int fd, uint64_t offset, size_t bytes)
{
    void *address = map_sparse_shared(bytes, fd, (off_t)offset);
    if (address == MAP_FAILED)
        return nullptr;
    /* Dumping a sparse shared mapping would allocate every hole in it. */
    madvise(address, bytes, MADV_DONTDUMP);
    return address;
}

int arena_open(struct arena *view, int fd)
{
    struct arena_header header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header || header.magic != ARENA_MAGIC)
        return EPROTO;
    char *fixed = map_arena_range(fd, 0, get_fixed_mapping_bytes(&header));
    if (!fixed)
        return errno;
    *view = (struct arena){
        .fd = fd,
        .file_id = get_file_id(fd),
        .process_count = (int)header.process_count,
        .self = -1,
        .node = -1,
        .header = (struct arena_header *)fixed,
        .control = fixed + PAGE,
        .process_headers = fixed + header.process_headers_offset,
    };
    return 0;
}

int arena_create(struct arena *view, int process_count, size_t control_bytes)
{
    /* ftruncate sets the final size below, and would raise SIGXFSZ above RLIMIT_FSIZE. */
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    struct arena_header header = {
        .magic = ARENA_MAGIC,
        .creator = getpid(),
        .process_count = process_count,
        .process_headers_offset = PAGE + round_up(control_bytes, PAGE),
        .file_bytes = limit.rlim_cur < FILE_BYTES ? limit.rlim_cur : FILE_BYTES,
    };
    /* Large segments must be page-aligned for every page size that Linux supports. */
    header.used_bytes = round_up(get_fixed_mapping_bytes(&header), 1 << ARENA_FIRST_LARGE_SEGMENT);
    if (header.used_bytes > header.file_bytes)
        return EFBIG;

    int fd = memfd_create(ARENA_FILE_NAME, MFD_CLOEXEC);
    if (fd < 0)
        return errno;
    header.creator_fd = fd;
    bool written = fchmod(fd, 0600) == 0 && ftruncate(fd, (off_t)header.file_bytes) == 0 &&
                   pwrite(fd, &header, sizeof header, 0) == sizeof header;
    int error = written ? arena_open(view, fd) : errno;
    if (error)
        close(fd);
    return error;
}

void arena_close(struct arena *view)
{
    munmap(view->header, get_fixed_mapping_bytes(view->header));
    close(view->fd);
    *view = (struct arena){.fd = -1, .self = -1};
}

int arena_restore_descriptor(void)
{
    int fd = arena.fd;
    if (descriptor_matches(fd, arena.file_id))
        return fd;
    int reopened =
        descriptor_reopen(arena.header->creator, arena.header->creator_fd, arena.file_id, O_RDWR);
    if (reopened < 0)
        die(LOST_DESCRIPTOR_FORMAT, fd, "the job's shared memory");
    /* Fails if another thread has reopened it too. Both descriptors then stay open. */
    atomic_compare_exchange_strong(&arena.fd, &fd, reopened);
    return reopened;
}

/* Applies to the pages that start within the range. The system page size may exceed PAGE. */
static void set_preferred_node(void *address, size_t bytes, int node)
{
    int64_t page_bytes = getpagesize();
    int64_t start = round_up((intptr_t)address, page_bytes);
    int64_t end = round_up((intptr_t)address + (int64_t)bytes, page_bytes);
    if (start < end)
        numa_set_preferred_node((void *)start, end - start, node);
}

void arena_bind_process_header(const struct arena *view, int process, int node)
{
    set_preferred_node(arena_get_process_header(view, process), PAGE, node);
}

void arena_attach(const struct arena *view, int self, int node)
{
    assert(self >= 0 && self < view->process_count);
    arena = *view;
    arena.self = self;
    arena.node = node;
    arena.log2_row_length = ceil_log2(arena.process_count * ZONE_COUNT);
    arena.segment_bases = allocate(arena_get_segment_index(0, ARENA_OFFSET_BITS), sizeof(char *));
    user_segment_mask = 0;
}

static uint64_t *get_file_offset_entry(size_t index)
{
    struct process_page *page =
        arena_get_process_header(&arena, (int)(get_zone_id(index) / ZONE_COUNT));
    return &page->segment_offsets[get_zone_id(index) % ZONE_COUNT][index >> arena.log2_row_length];
}

/* Returns null if mmap fails. */
static char *map_segment(size_t index)
{
    size_t bytes = get_segment_bytes(index);
    if (bytes < 1 << ARENA_FIRST_LARGE_SEGMENT) {
        char *first = (char *)arena.header + get_small_segments_offset(arena.header, bytes);
        arena.segment_bases[index] = first + get_zone_id(index) / ZONE_COUNT * bytes;
        return arena.segment_bases[index];
    }
    char *base = map_arena_range(arena_restore_descriptor(), *get_file_offset_entry(index), bytes);
    if (!base)
        return nullptr;
    char *existing_base = nullptr;
    if (atomic_compare_exchange_strong(&arena.segment_bases[index], &existing_base, base))
        return base;
    munmap(base, bytes);
    return existing_base;
}

char *arena_map_segment(size_t index)
{
    char *base = map_segment(index);
    if (!base)
        die("cannot map %zu bytes of shared memory: %s (see `ulimit -v`)", get_segment_bytes(index),
            strerror(errno));
    return base;
}

bool arena_try_map(arena_ref ref)
{
    size_t index =
        arena_get_segment_index(ref >> ARENA_OFFSET_BITS, floor_log2(arena_get_offset(ref)));
    return arena.segment_bases[index] || map_segment(index);
}

static size_t get_local_segment_index(enum arena_zone zone, int log2_bytes)
{
    return arena_get_segment_index(arena.self * ZONE_COUNT + zone, log2_bytes);
}

static arena_ref make_local_segment_ref(enum arena_zone zone, int log2_bytes)
{
    arena_ref owner = (arena_ref)(arena.self * ZONE_COUNT + zone) << ARENA_OFFSET_BITS;
    return owner | (arena_ref)1 << log2_bytes;
}

arena_ref arena_add_segment(enum arena_zone zone, int log2_bytes)
{
    assert(zone == ZONE_RUNTIME || log2_bytes >= ARENA_FIRST_LARGE_SEGMENT);
    size_t index = get_local_segment_index(zone, log2_bytes);
    if (log2_bytes >= ARENA_OFFSET_BITS || arena.segment_bases[index]) {
        errno = log2_bytes >= ARENA_OFFSET_BITS ? ENOMEM : EEXIST;
        return 0;
    }
    size_t bytes = (size_t)1 << log2_bytes;
    if (log2_bytes < ARENA_FIRST_LARGE_SEGMENT) {
        arena_prefer_local_node(arena_map_segment(index), bytes);
        return make_local_segment_ref(zone, log2_bytes);
    }
    uint64_t used = arena.header->used_bytes, offset;
    do {
        /* A huge page also needs an aligned file offset. */
        offset = round_up(used, min(bytes, 2 * MIB));
        if (offset + bytes > arena.header->file_bytes) {
            errno = EFBIG;
            return 0;
        }
    } while (!atomic_compare_exchange_weak(&arena.header->used_bytes, &used, offset + bytes));
    char *base = map_arena_range(arena_restore_descriptor(), offset, bytes);
    if (!base)
        return 0;
    arena_prefer_local_node(base, bytes);

    *get_file_offset_entry(index) = offset;
    arena.segment_bases[index] = base;
    if (zone == ZONE_USER)
        user_segment_mask |= bytes;
    return make_local_segment_ref(zone, log2_bytes);
}

int64_t arena_get_user_file_offset(int log2_bytes)
{
    return (int64_t)*get_file_offset_entry(get_local_segment_index(ZONE_USER, log2_bytes));
}

void arena_set_user_base(int log2_bytes, char *base)
{
    arena.segment_bases[get_local_segment_index(ZONE_USER, log2_bytes)] = base;
}

arena_ref arena_find_ref(const void *address, size_t bytes)
{
    for (uint64_t remaining_mask = user_segment_mask; remaining_mask;
         remaining_mask &= remaining_mask - 1) {
        int log2_bytes = __builtin_ctzll(remaining_mask);
        char *base = arena.segment_bases[get_local_segment_index(ZONE_USER, log2_bytes)];
        size_t offset = (uintptr_t)address - (uintptr_t)base;
        size_t segment_bytes = (size_t)1 << log2_bytes;
        if (offset < segment_bytes && bytes <= segment_bytes - offset)
            return make_local_segment_ref(ZONE_USER, log2_bytes) + offset;
    }
    return 0;
}

void arena_decommit(void *address, size_t bytes)
{
    int64_t page_bytes = getpagesize();
    int64_t start = round_up((intptr_t)address, page_bytes);
    int64_t end = ((intptr_t)address + bytes) / page_bytes * page_bytes;
    if (start < end)
        madvise((void *)start, end - start, MADV_REMOVE);
}

void arena_prefer_local_node(void *address, size_t bytes)
{
    set_preferred_node(address, bytes, arena.node);
}
