/*
 * The loop for waits that cannot be part of a deadlock among MPI calls: they have a timeout, or the
 * other party is in a bounded critical section, or it serves a remote copy in any blocking call.
 * Every other wait goes through the endpoint's progress loop.
 */
#pragma once

#include "shm/sync/backoff.h"

constexpr int64_t NO_TIMEOUT = INT64_MAX;

/*
 * Polls `is_done` until it returns true. Returns the elapsed nanoseconds as of the last clock read,
 * or -1 if they exceed `timeout_ns`.
 */
static ALWAYS_INLINE int64_t spin_until(bool (*is_done)(void *argument), void *argument,
                                        int64_t timeout_ns)
{
    enum { POLLS_PER_PAUSE = 32 };
    int64_t start_ns = get_time_ns(), waited_ns = 0;
    for (unsigned poll_count = 1; !is_done(argument); poll_count++) {
        if (poll_count % POLLS_PER_PAUSE && !wait_policy.spinning_disabled)
            continue;
        waited_ns = get_time_ns() - start_ns;
        if (waited_ns > timeout_ns)
            return -1;
        pause_between_polls(waited_ns);
    }
    return waited_ns;
}
