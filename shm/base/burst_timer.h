/*
 * Decides when the memory of a message burst is released to the kernel. If a receiver repeatedly
 * falls behind, its queue drains many times, and releasing the memory after each drain would spend
 * half the time in page faults. A drain within BURST_INTERVAL_NS of the previous one therefore
 * defers the release until no drain has occurred for that interval.
 */
#pragma once

#include "shm/base/base.h"

enum { BURST_INTERVAL_NS = 200'000'000 };

/* Zero-initialized. */
struct burst_timer {
    int64_t drained_at_ns;
    bool deferred; /* the last burst's memory is not yet released */
};

static inline void burst_timer_record_drain(struct burst_timer *timer)
{
    int64_t now = get_time_ns();
    timer->deferred = now - timer->drained_at_ns < BURST_INTERVAL_NS;
    timer->drained_at_ns = now;
}

/* Returns true once when a deferred release is due. With `idle`, the interval is not awaited. */
static inline bool burst_timer_try_expire(struct burst_timer *timer, bool idle)
{
    if (likely(!timer->deferred) ||
        (!idle && get_time_ns() - timer->drained_at_ns < BURST_INTERVAL_NS))
        return false;
    timer->deferred = false;
    return true;
}
