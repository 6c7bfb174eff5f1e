/*
 * The readers-writer lock on each target of a window.
 *
 * A request defers to the oldest waiting request that it conflicts with, so neither kind starves.
 * Always deferring would deadlock a program in which the holder of a shared lock waits for another
 * rank to acquire it while an exclusive request is queued. So a waiter has priority only during
 * every other interval, and the intervals double in length: one of them outlasts the current
 * holders' epochs, and between them the lock is granted to anyone it is available to.
 */
#pragma once

#include "libmini_mpi/rma/win.h"

/* A request to lock the targets `first_rank` to `end_rank` - 1, all or none. */
struct lock_request {
    int first_rank, end_rank;
    bool exclusive;
};

static ALWAYS_INLINE bool target_lock_is_available(int holder_count, bool exclusive)
{
    return exclusive ? holder_count == 0 : holder_count >= 0;
}

static ALWAYS_INLINE bool target_lock_try_acquire(struct win_control_block *control, bool exclusive)
{
    int holder_count = control->holder_count;
    while (target_lock_is_available(holder_count, exclusive))
        if (atomic_compare_exchange_weak(&control->holder_count, &holder_count,
                                         exclusive ? -1 : holder_count + 1))
            return true;
    return false;
}

static ALWAYS_INLINE bool
target_lock_has_conflicting_waiters(const struct win_control_block *control, bool exclusive)
{
    return atomic_load_explicit(exclusive ? &control->waiter_count
                                          : &control->exclusive_waiter_count,
                                memory_order_relaxed);
}

/* Holds no lock of `request` while it waits, because the holder of one may need another. */
void target_lock_acquire_contended(const struct win *win, struct lock_request request);

static ALWAYS_INLINE void target_lock_acquire(const struct win *win, int rank, bool exclusive)
{
    struct win_control_block *control = win->targets[rank].control;
    if (unlikely(target_lock_has_conflicting_waiters(control, exclusive) ||
                 !target_lock_try_acquire(control, exclusive)))
        target_lock_acquire_contended(win, (struct lock_request){rank, rank + 1, exclusive});
}

/* Acquires a shared lock on every target. */
void target_lock_acquire_all(const struct win *win);

static ALWAYS_INLINE void target_lock_release(const struct win *win,
                                              struct win_control_block *control, bool exclusive)
{
    assert(exclusive ? control->holder_count == -1 : control->holder_count > 0);
    bool is_last_holder =
        exclusive ? atomic_exchange(&control->holder_count, 0) : --control->holder_count == 0;
    if (likely(!is_last_holder || !control->waiter_count))
        return;
    for (int rank = 0; rank < win->size; rank++)
        if (control->ranks[rank].waiting_since_ns)
            endpoint_wake(win->targets[rank].endpoint);
}
