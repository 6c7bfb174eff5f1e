/*
 * Initialization of the shared heap. It starts in private memory, because only MPI_Init
 * distinguishes a rank from a wrapper script or a child process. MPI_Init moves it into the arena.
 */
#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "shm/heap/user_heap.h"
#include "shm/memory/sparse.h"
#include "tools/shared_heap/shared_heap.h"

constexpr int64_t MAX_HEAP_BYTES = 4096 * MIB;
/* If only private memory can have huge pages, the heap is limited to what the TLB covers. */
constexpr int64_t MAX_SMALL_PAGE_HEAP_BYTES = 8 * MIB;
#define THP_DIRECTORY "/sys/kernel/mm/transparent_hugepage/"

struct heap heaps[HEAP_COUNT];
struct preload_state preload;

static bool file_contains(const char *path, const char *substring)
{
    char text[128] = "";
    FILE *file = fopen(path, "re");
    bool found = file && fgets(text, sizeof text, file) && strstr(text, substring);
    if (file)
        fclose(file);
    return found;
}

static bool malloc_uses_huge_pages(void)
{
    const char *tunables = getenv("GLIBC_TUNABLES");
    bool hugetlb_requested = tunables && strstr(tunables, "glibc.malloc.hugetlb=1");
    return prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) != 1 &&
           (file_contains(THP_DIRECTORY "enabled", "[always]") ||
            (hugetlb_requested && file_contains(THP_DIRECTORY "enabled", "[madvise]")));
}

static bool is_libc_function(void *function)
{
    Dl_info function_info, libc_info;
    return dladdr(function, &function_info) && dladdr(gnu_get_libc_version(), &libc_info) &&
           function_info.dli_fbase == libc_info.dli_fbase;
}

static bool has_resource_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

static const char *find_disabled_reason(void)
{
    /* An allocator that precedes this library, such as valgrind's, intercepts this test request. */
    void *(*volatile global_malloc)(size_t) = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "malloc");
    void (*volatile global_free)(void *) = (void (*)(void *))dlsym(RTLD_DEFAULT, "free");
    global_free(global_malloc(MIN_BLOCK_BYTES));
    if (!preload.malloc_intercepted || !is_libc_function(dlsym(RTLD_NEXT, "malloc")))
        return "a sanitizer, valgrind or another allocator provides malloc";
    if (has_resource_limit(RLIMIT_AS))
        return "address space is limited (see `ulimit -v`)";
    /* RLIMIT_DATA would count the whole range while private, and no block once it is shared. */
    return has_resource_limit(RLIMIT_DATA) ? "the data segment is limited (see `ulimit -d`)"
                                           : nullptr;
}

static int64_t get_range_size(void)
{
    return (int64_t)1 << mini_mpi_shared_heap.log2_bytes;
}

/* The range is aligned to HEAP_CHUNK. Returns null if mmap fails. */
static char *map_private_range(void)
{
    char *mapping = map_sparse_private(get_range_size() + HEAP_CHUNK);
    if (mapping == MAP_FAILED)
        return nullptr;
    uintptr_t base = round_up((intptr_t)mapping, HEAP_CHUNK);
    preload.low = preload.high ? min(preload.low, base) : (int64_t)base;
    preload.high = max(preload.high, base + get_range_size());
    return (char *)base;
}

/* Divides the range at `base` into one region per heap. */
static bool add_regions(char *base)
{
    int64_t bytes = get_range_size();
    int64_t thread_region_bytes = bytes / 64 / HEAP_CHUNK * HEAP_CHUNK;
    for (int i = 1; i < HEAP_COUNT && thread_region_bytes; i++) {
        bytes -= thread_region_bytes;
        if (!heap_add_region(&heaps[i], base + bytes, thread_region_bytes))
            return false;
    }
    return heap_add_region(heaps, base, bytes);
}

static bool is_single_threaded(void)
{
    /* Each thread is a subdirectory, which adds 1 to the link count. */
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3;
}

static void retire_regions(void)
{
    for (struct heap *heap = heaps; heap < heaps + HEAP_COUNT && heap->regions; heap++) {
        pthread_mutex_lock(&heap->mutex);
        heap_retire_region(heap->regions);
        pthread_mutex_unlock(&heap->mutex);
    }
}

[[noreturn]] static void report_remap_failure(void)
{
    die("cannot move the heap into shared memory: %s", strerror(errno));
}

static char *move_heap_to_arena(char *mapping, int fd, int64_t file_offset)
{
    /* Use a new range if another thread could write a block between its copy and the mremap. */
    if (!preload.enabled || heaps->regions->retired || preload.mprotect_called ||
        !is_single_threaded()) {
        preload.enabled = false;
        retire_regions();
        char *range = map_private_range();
        if (!range)
            return nullptr;
        /* Remap before adding regions: a thread that has just read `enabled` may still allocate. */
        mapping = mremap(mapping, get_range_size(), get_range_size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                         range);
        if (mapping == MAP_FAILED || !add_regions(mapping))
            report_remap_failure();
    }
    char *base = heaps->regions->base;
    for (const struct heap *heap = heaps; heap < heaps + HEAP_COUNT && heap->regions; heap++) {
        int64_t offset = heap->regions->base - base;
        if (!heap_share_region(heap->regions, mapping + offset, fd, file_offset + offset))
            report_remap_failure();
    }
    /* The memory locks applied to the mapping that has just been replaced. */
    if (preload.mlockall_flags)
        lock_used_blocks();
    preload.enabled = true;
    return base;
}

struct shared_heap mini_mpi_shared_heap = {.disabled_reason =
                                               "MPI was initialized before libmini_mpi_heap.so",
                                           .share = move_heap_to_arena};

__attribute__((constructor)) static void init_shared_heap(void)
{
    mini_mpi_shared_heap.disabled_reason = find_disabled_reason();
    if (mini_mpi_shared_heap.disabled_reason)
        return;
    bool needs_huge_pages =
        malloc_uses_huge_pages() && !file_contains(THP_DIRECTORY "shmem_enabled", "[always]");
    int64_t heap_bytes = MAX_HEAP_BYTES;
    if (needs_huge_pages)
        heap_bytes = heap_can_collapse() && !file_contains(THP_DIRECTORY "shmem_enabled", "[deny]")
                         ? HUGE_PAGE_BUDGET
                         : MAX_SMALL_PAGE_HEAP_BYTES;
    for (int i = 0; i < HEAP_COUNT; i++) {
        heap_init(&heaps[i], floor_log2(MIN_BLOCK_BYTES),
                  i ? THREAD_CACHE_BYTES : HEAP_CACHE_BYTES);
        heaps[i].huge_pages = needs_huge_pages;
        heaps[i].unlocks_free_pages = true;
    }
    pthread_key_create(&preload.thread_count_key, release_thread_heap);
    register_fork_handlers();
    pthread_atfork(nullptr, nullptr, reset_mlockall_flags);
    mini_mpi_shared_heap.log2_bytes = floor_log2(heap_bytes);
    /* In a program that is not linked to MPI, the heap stays disabled until MPI is loaded. */
    char *range = dlsym(RTLD_DEFAULT, "MPI_Init") ? map_private_range() : nullptr;
    preload.enabled = range && add_regions(range);
}

/* By default, AddressSanitizer aborts if any preloaded library precedes its runtime. */
EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
