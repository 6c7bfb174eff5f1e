#include "shm/memory/pool.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

/* Free blocks are decommitted when their total size exceeds this limit. */
constexpr int64_t IDLE_BUDGET = 8 * MIB;

enum { SLAB_CLASS = ARENA_FIRST_LARGE_SEGMENT, SLAB_BYTES = 1 << SLAB_CLASS };
static_assert(1 << MAX_SLAB_CLASS == PAGE, "blocks above MAX_SLAB_CLASS must span whole pages");

/* The header in a slab's first block. Slabs are aligned to SLAB_BYTES. */
struct slab {
    struct list link;
    arena_ref free_blocks;
    arena_ref next_unused; /* the first block that has never been allocated */
    int used_count;
};
static_assert(sizeof(struct slab) <= CACHE_LINE, "struct slab must fit in the smallest block");

/* The unallocated range of each segment. */
static struct {
    pthread_mutex_t mutex;
    struct segment_cursor {
        arena_ref next, end;
    } cursors[ARENA_OFFSET_BITS + 1];
} runtime_zone = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/*
 * Bump-allocates from the smallest segment with enough space, which is the cheapest for peers to
 * map. Returns 0 if the block fits no segment below `end_segment`.
 */
static arena_ref allocate_from_segment(int log2_bytes, int end_segment)
{
    int64_t bytes = (int64_t)1 << log2_bytes;
    int64_t alignment = log2_bytes == SLAB_CLASS ? SLAB_BYTES : min(bytes, PAGE);
    pthread_mutex_lock(&runtime_zone.mutex);
    for (int segment = max(log2_bytes, ARENA_FIRST_SEGMENT); segment < end_segment; segment++) {
        struct segment_cursor *cursor = &runtime_zone.cursors[segment];
        if (!cursor->end) {
            cursor->next = arena_add_segment(ZONE_RUNTIME, segment);
            if (!cursor->next)
                die("cannot allocate %lld more bytes of shared memory: %s%s", 1LL << segment,
                    strerror(errno), get_ulimit_hint(errno));
            cursor->end = cursor->next + ((arena_ref)1 << segment);
        }
        arena_ref block = round_up(cursor->next, alignment);
        if (block + bytes <= cursor->end) {
            cursor->next = block + bytes;
            pthread_mutex_unlock(&runtime_zone.mutex);
            return block;
        }
    }
    pthread_mutex_unlock(&runtime_zone.mutex);
    return 0;
}

static int get_size_class(int64_t bytes)
{
    return ceil_log2(max(bytes, CACHE_LINE));
}

static void push_free_block(arena_ref *list, arena_ref block)
{
    *(arena_ref *)arena_get_address(block) = *list;
    *list = block;
}

static arena_ref pop_free_block(arena_ref *list)
{
    arena_ref block = *list;
    *list = *(arena_ref *)arena_get_address(block);
    return block;
}

/* Blocks of more than a page */

static void push_decommitted_block(struct block_stack *stack, arena_ref block)
{
    if (stack->count == stack->capacity) {
        stack->capacity = max(16, 2 * stack->capacity);
        stack->blocks = reallocate(stack->blocks, stack->capacity, sizeof *stack->blocks);
    }
    stack->blocks[stack->count++] = block;
}

/* Decommits every size class, or the blocks of an old burst would occupy the budget permanently. */
static COLD void decommit_idle_blocks(struct pool *pool)
{
    for (int class = MAX_SLAB_CLASS + 1; class < ARENA_OFFSET_BITS; class++) {
        while (pool->resident[class]) {
            arena_ref block = pop_free_block(&pool->resident[class]);
            arena_decommit(arena_get_address(block), (size_t)1 << class);
            push_decommitted_block(&pool->decommitted[class], block);
        }
    }
    pool->idle_bytes = 0;
}

void pool_release_deferred(struct pool *pool, bool idle)
{
    if (burst_timer_try_expire(&pool->timer, idle))
        decommit_idle_blocks(pool);
}

static COLD void enforce_idle_budget(struct pool *pool)
{
    if (pool->in_burst)
        burst_timer_record_drain(&pool->timer);
    pool->in_burst = false;
    pool->growth_bytes = 0;
    if (pool->timer.deferred)
        pool_release_deferred(pool, false);
    else
        decommit_idle_blocks(pool);
}

static arena_ref allocate_large_block(struct pool *pool, int class)
{
    pool->growth_bytes += (int64_t)1 << class;
    pool->in_burst |= pool->growth_bytes > IDLE_BUDGET;
    if (pool->resident[class]) {
        pool->idle_bytes -= (int64_t)1 << class;
        return pop_free_block(&pool->resident[class]);
    }
    struct block_stack *decommitted = &pool->decommitted[class];
    return decommitted->count ? decommitted->blocks[--decommitted->count]
                              : allocate_from_segment(class, INT_MAX);
}

static void free_large_block(struct pool *pool, arena_ref block, int class)
{
    push_free_block(&pool->resident[class], block);
    pool->idle_bytes += (int64_t)1 << class;
    pool->growth_bytes = max(pool->growth_bytes - ((int64_t)1 << class), 0);
    if (unlikely(pool->idle_bytes > IDLE_BUDGET))
        enforce_idle_budget(pool);
}

/* Slabs */

static bool is_slab_full(const struct slab *slab, int class)
{
    return slab->used_count == (SLAB_BYTES >> class) - 1;
}

static arena_ref allocate_from_slab(struct pool *pool, int class)
{
    struct list *slabs = &pool->slabs[class];
    if (list_is_empty(slabs)) {
        arena_ref start = allocate_large_block(pool, SLAB_CLASS);
        struct slab *new_slab = arena_get_address(start);
        *new_slab = (struct slab){.next_unused = start + ((arena_ref)1 << class)};
        list_append(slabs, &new_slab->link);
    }
    struct slab *slab = container_of(slabs->next, struct slab, link);
    assert(!is_slab_full(slab, class));
    slab->used_count++;
    if (is_slab_full(slab, class))
        list_remove(&slab->link);
    if (slab->free_blocks)
        return pop_free_block(&slab->free_blocks);
    arena_ref block = slab->next_unused;
    slab->next_unused += (arena_ref)1 << class;
    return block;
}

static void free_to_slab(struct pool *pool, arena_ref block, int class)
{
    arena_ref start = block - block % SLAB_BYTES;
    struct slab *slab = arena_get_address(start);
    assert(slab->used_count > 0);
    if (is_slab_full(slab, class))
        list_append(&pool->slabs[class], &slab->link);
    push_free_block(&slab->free_blocks, block);
    if (--slab->used_count == 0) {
        list_remove(&slab->link);
        free_large_block(pool, start, SLAB_CLASS);
    }
}

arena_ref pool_allocate(struct pool *pool, int64_t bytes)
{
    int class = get_size_class(bytes);
    if (class > MAX_SLAB_CLASS)
        return allocate_large_block(pool, class);
    if (pool->resident[class])
        return pop_free_block(&pool->resident[class]);
    if (!pool->slabs[class].next) {
        arena_ref block = allocate_from_segment(class, ARENA_FIRST_LARGE_SEGMENT);
        if (block)
            return block;
        list_init(&pool->slabs[class]);
    }
    return allocate_from_slab(pool, class);
}

void pool_free(struct pool *pool, arena_ref block, int64_t bytes)
{
    assert(arena_get_owner(block) == arena.self);
    int class = get_size_class(bytes);
    if (class > MAX_SLAB_CLASS)
        free_large_block(pool, block, class);
    else if (arena_get_offset(block) < 1 << ARENA_FIRST_LARGE_SEGMENT)
        push_free_block(&pool->resident[class], block);
    else
        free_to_slab(pool, block, class);
}
