#include "shm/transport/bounce_buffers.h"

enum { REGION_BYTES = 64 * PAGE };

static uint64_t make_page_mask(int64_t bytes)
{
    return (UINT64_C(1) << divide_up(bytes, PAGE)) - 1;
}

static arena_ref acquire_region_pages(struct bounce_region *region, int64_t bytes)
{
    uint64_t start_mask = region->free_page_mask;
    for (int64_t covered_bytes = PAGE; start_mask && covered_bytes < bytes; covered_bytes += PAGE)
        start_mask &= start_mask >> 1;
    if (!start_mask)
        return 0;
    int page = __builtin_ctzll(start_mask);
    region->free_page_mask &= ~(make_page_mask(bytes) << page);
    return region->start + (arena_ref)page * PAGE;
}

arena_ref bounce_buffer_acquire(struct bounce_buffer_cache *cache, struct pool *pool, int64_t bytes)
{
    arena_ref buffer = acquire_region_pages(&cache->remote, bytes);
    if (buffer)
        return buffer;
    /* Aligned to REGION_BYTES, so that the peer can compute the region from any buffer. */
    if (unlikely(!cache->local.start))
        cache->local = (struct bounce_region){
            round_up(pool_allocate(pool, 2 * REGION_BYTES), REGION_BYTES), UINT64_MAX};
    return acquire_region_pages(&cache->local, bytes);
}

void bounce_buffer_release(struct bounce_buffer_cache *cache, arena_ref payload, int64_t bytes)
{
    arena_ref start = payload - payload % REGION_BYTES;
    struct bounce_region *region = start == cache->local.start ? &cache->local : &cache->remote;
    assert(!region->start || region->start == start);
    assert(!(region->free_page_mask >> (payload - start) / PAGE & 1));
    region->start = start;
    region->free_page_mask |= make_page_mask(payload % PAGE + bytes) << (payload - start) / PAGE;
}
