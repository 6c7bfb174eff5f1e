/* Interposes the C library's allocation functions, mprotect, madvise and __register_atfork. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/shared_heap/shared_heap.h"

/* Older C libraries lack this constant. */
#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif

typedef void fork_fn(void);

/* dlsym may call malloc recursively, and tolerates a null result. */
static COLD void *resolve_next_symbol(const char *name, _Atomic(void *) *slot)
{
    static THREAD_LOCAL volatile bool resolving;
    if (resolving)
        return nullptr;
    resolving = true;
    *slot = dlsym(RTLD_NEXT, name);
    resolving = false;
    return *slot;
}

/* Defines call_next_NAME, which calls the interposed function and resolves it on first use. */
#define DEFINE_NEXT(result, name, parameters, failure, ...)                                        \
    static result resolve_and_call_##name parameters;                                              \
    static _Atomic(void *) next_address_##name = (void *)resolve_and_call_##name;                  \
    static ALWAYS_INLINE result call_next_##name parameters                                        \
    {                                                                                              \
        return ((typeof(&resolve_and_call_##name))next_address_##name)(__VA_ARGS__);               \
    }                                                                                              \
    static result resolve_and_call_##name parameters                                               \
    {                                                                                              \
        return resolve_next_symbol(#name, &next_address_##name) ? call_next_##name(__VA_ARGS__)    \
                                                                : (failure);                       \
    }

/* clang-format off */
DEFINE_NEXT(void *, malloc, (size_t bytes), nullptr, bytes)
DEFINE_NEXT(void *, calloc, (size_t count, size_t size), nullptr, count, size)
DEFINE_NEXT(void *, realloc, (void *block, size_t bytes), nullptr, block, bytes)
DEFINE_NEXT(void *, memalign, (size_t alignment, size_t bytes), nullptr, alignment, bytes)
DEFINE_NEXT(void *, aligned_alloc, (size_t alignment, size_t bytes), nullptr, alignment, bytes)
DEFINE_NEXT(int, posix_memalign, (void **out, size_t alignment, size_t bytes),
            ENOMEM, out, alignment, bytes)
DEFINE_NEXT(size_t, malloc_usable_size, (void *block), 0, block)
DEFINE_NEXT(void, free, (void *block), (void)0, block)
DEFINE_NEXT(int, __register_atfork, (fork_fn *before, fork_fn *parent, fork_fn *child, void *owner),
            ENOMEM, before, parent, child, owner)
/* clang-format on */

static ALWAYS_INLINE bool is_eligible_size(size_t bytes)
{
    return unlikely(bytes - MIN_BLOCK_BYTES <= MAX_BLOCK_BYTES - MIN_BLOCK_BYTES);
}

void release_thread_heap(void *thread_count)
{
    --*(_Atomic int *)thread_count;
}

/* Selects the first heap with the fewest threads, to reuse the cache of an exited thread. */
static COLD struct heap *assign_thread_heap(void)
{
    static _Atomic int thread_counts[HEAP_COUNT];
    for (int attempt = 0;; attempt++) {
        int index = attempt % HEAP_COUNT, thread_count = thread_counts[index];
        if (thread_count <= attempt / HEAP_COUNT &&
            atomic_compare_exchange_strong(&thread_counts[index], &thread_count,
                                           thread_count + 1)) {
            pthread_setspecific(preload.thread_count_key, &thread_counts[index]);
            return &heaps[index];
        }
    }
}

static struct heap *get_thread_heap(void)
{
    static THREAD_LOCAL struct heap *thread_heap;
    if (unlikely(!thread_heap))
        thread_heap = assign_thread_heap();
    return thread_heap;
}

/* Returns null if the request is not eligible or the heap is full. */
static void *allocate_shared_block(size_t bytes, size_t alignment, bool zero)
{
    if (!is_eligible_size(bytes) || alignment > HEAP_CHUNK || (alignment & (alignment - 1)))
        return nullptr;
    if (!preload.enabled) {
        preload.malloc_intercepted = true;
        return nullptr;
    }
    /* Padding keeps arrays of power-of-two size from mapping to the same cache sets. */
    size_t padding = bytes % PAGE == 0 && alignment <= CACHE_LINE ? 5 * CACHE_LINE : 0;
    struct heap *heap = bytes <= MAX_THREAD_BLOCK_BYTES ? get_thread_heap() : heaps;
    void *block = heap_allocate(heap, bytes + padding, max(alignment, 1), zero);
    if (!block && heap != heaps)
        block = heap_allocate(heaps, bytes + padding, max(alignment, 1), zero);
    if (unlikely(preload.mlockall_flags & MCL_FUTURE) && block && !lock_block(block, bytes)) {
        heap_free(find_region(block), block);
        return nullptr;
    }
    return block;
}

static size_t get_block_size_or_abort(const struct heap_region *region, void *block)
{
    size_t bytes = heap_get_block_size(region, block);
    if (!bytes) {
        dprintf(STDERR_FILENO, "mini_mpi: pointer %p is not a block from malloc, or was freed\n",
                block);
        abort();
    }
    return bytes;
}

static NEVER_INLINE void free_shared_block(struct heap_region *region, void *block)
{
    size_t bytes = get_block_size_or_abort(region, block);
    int saved_errno = errno;
    if (unlikely(preload.mprotect_called)) {
        /* The C library would unmap the block, so the program need not restore its protection. */
        intptr_t start = round_up((intptr_t)block, getpagesize());
        syscall(SYS_mprotect, start, ((intptr_t)block + bytes - start) & -getpagesize(),
                PROT_READ | PROT_WRITE);
    }
    heap_free(region, block);
    errno = saved_errno;
}

static NEVER_INLINE void *allocate_with_fallback(size_t bytes)
{
    void *block = allocate_shared_block(bytes, 0, false);
    return block ? block : call_next_malloc(bytes);
}

EXPORT void *malloc(size_t bytes)
{
    return is_eligible_size(bytes) ? allocate_with_fallback(bytes) : call_next_malloc(bytes);
}

EXPORT void free(void *block)
{
    struct heap_region *region = find_region(block);
    if (region)
        free_shared_block(region, block);
    else
        call_next_free(block);
}

EXPORT void *calloc(size_t count, size_t size)
{
    size_t bytes;
    bool eligible = !ckd_mul(&bytes, count, size) && is_eligible_size(bytes);
    void *block = eligible ? allocate_shared_block(bytes, 0, true) : nullptr;
    return block ? block : call_next_calloc(count, size);
}

static void *move_block(void *block, size_t old_bytes, void *new_block, size_t bytes)
{
    if (new_block) {
        memcpy(new_block, block, min(old_bytes, bytes));
        free(block);
    }
    return new_block;
}

EXPORT void *realloc(void *block, size_t bytes)
{
    struct heap_region *region = find_region(block);
    if (!region) {
        if (!is_eligible_size(bytes))
            return call_next_realloc(block, bytes);
        if (!block)
            return allocate_with_fallback(bytes);
        size_t old_bytes = preload.enabled ? call_next_malloc_usable_size(block) : MIN_BLOCK_BYTES;
        void *new_block =
            old_bytes < MIN_BLOCK_BYTES ? allocate_shared_block(bytes, 0, false) : nullptr;
        return new_block ? move_block(block, old_bytes, new_block, bytes)
                         : call_next_realloc(block, bytes);
    }
    size_t old_bytes = get_block_size_or_abort(region, block);
    if (bytes == 0) {
        free_shared_block(region, block);
        return nullptr;
    }
    if (bytes <= old_bytes && bytes >= old_bytes / 2)
        return block;
    /* Doubling keeps a series of small increments from taking quadratic time. */
    bool grows_slightly = bytes > old_bytes && bytes < 2 * old_bytes && is_eligible_size(bytes);
    size_t capacity = grows_slightly ? (size_t)min(2 * old_bytes, MAX_BLOCK_BYTES) : bytes;
    return move_block(block, old_bytes, allocate_with_fallback(capacity), bytes);
}

EXPORT void *memalign(size_t alignment, size_t bytes)
{
    void *block = alignment ? allocate_shared_block(bytes, alignment, false) : nullptr;
    return block ? block : call_next_memalign(alignment, bytes);
}

EXPORT void *aligned_alloc(size_t alignment, size_t bytes)
{
    void *block = alignment ? allocate_shared_block(bytes, alignment, false) : nullptr;
    return block ? block : call_next_aligned_alloc(alignment, bytes);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t bytes)
{
    void *block =
        alignment >= sizeof(void *) ? allocate_shared_block(bytes, alignment, false) : nullptr;
    if (!block)
        return call_next_posix_memalign(result, alignment, bytes);
    *result = block;
    return 0;
}

EXPORT size_t malloc_usable_size(void *block)
{
    const struct heap_region *region = find_region(block);
    return region ? get_block_size_or_abort(region, block) : call_next_malloc_usable_size(block);
}

EXPORT int mprotect(void *address, size_t bytes, int protection)
{
    if (find_region(address))
        preload.mprotect_called = true;
    return (int)syscall(SYS_mprotect, address, bytes, protection);
}

/* Translates `advice` so that shared regions behave as private memory does. */
EXPORT int madvise(void *address, size_t bytes, int advice)
{
    const struct heap_region *region = find_region(address);
    if (region && region->fd >= 0) {
        if (advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED || advice == MADV_FREE)
            advice = MADV_REMOVE;
        else if (advice == MADV_DOFORK)
            return 0;
        else if (advice == MADV_HUGEPAGE && bytes <= MAX_BLOCK_BYTES &&
                 (char *)address + bytes <= region->base + min(region->bytes, HUGE_PAGE_BUDGET))
            heap_collapse_pages(region, address, bytes);
    }
    return (int)syscall(SYS_madvise, address, bytes, advice);
}

void register_fork_handlers(void)
{
    static atomic_flag following = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&following))
        heap_register_fork_handlers(heaps, HEAP_COUNT);
}

/*
 * pthread_atfork calls this function. The program's libraries are initialized before this library,
 * and their fork handlers may use the heap, so the heap's handlers must be registered first: they
 * then run last before a fork and first after it.
 */
EXPORT int __register_atfork(fork_fn *before, fork_fn *parent, fork_fn *child, void *owner);
int __register_atfork(fork_fn *before, fork_fn *parent, fork_fn *child, void *owner)
{
    register_fork_handlers();
    return call_next___register_atfork(before, parent, child, owner);
}
