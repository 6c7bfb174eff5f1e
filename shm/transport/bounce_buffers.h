/*
 * Bounce buffers for long payloads, whose ownership passes from the sender to the receiver. A write
 * to cache lines that another core has read must first invalidate that core's copies, whereas the
 * lines that a core has just read are already in its cache. The receiver therefore keeps the buffer
 * for its reply. In one-way traffic the buffers stay with the receiver, and the sender falls back
 * to its payload ring.
 *
 * Each side of a pair allocates one region of 64 pages, and a buffer is a contiguous range of pages
 * in either region. The lowest free pages are used first, so the fragments of a message are
 * contiguous and the receiver's hardware prefetcher continues from one fragment into the next.
 */
#pragma once

#include "shm/memory/pool.h"

/* The pages that this side owns in its own region and in the peer's. Zero-initialized. */
struct bounce_buffer_cache {
    struct bounce_region {
        arena_ref start;
        uint64_t free_page_mask;
    } local, remote;
};

/* Returns 0 if this side owns no contiguous range of `bytes`. */
arena_ref bounce_buffer_acquire(struct bounce_buffer_cache *cache, struct pool *pool,
                                int64_t bytes);

/* Adds a received buffer to the receiver's `cache`. `payload` is anywhere in its first page. */
void bounce_buffer_release(struct bounce_buffer_cache *cache, arena_ref payload, int64_t bytes);
