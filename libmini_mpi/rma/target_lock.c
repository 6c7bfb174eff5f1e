/* The contended path of target_lock.h. */
#include "libmini_mpi/rma/target_lock.h"

#include "libmini_mpi/rma/polling.h"

enum {
    FIRST_PRIORITY_NS = 1 << 21, /* long enough for a sleeping waiter to wake up */
};

/*
 * True in the first half of the time from each power of two to the next. Recent waiters compete
 * freely, because strict FIFO order costs a context switch per epoch when ranks share a core.
 */
static bool has_priority(int64_t waited_ns)
{
    return waited_ns >= FIRST_PRIORITY_NS && !(waited_ns >> (floor_log2(waited_ns) - 1) & 1);
}

/*
 * The start of the oldest conflicting wait, or `since_ns` if none is older. Only that one counts,
 * because the priority intervals of several waiters could overlap so as to leave no gap.
 */
static int64_t find_oldest_conflict(const struct win *win, struct lock_request request,
                                    int64_t since_ns)
{
    int64_t oldest_ns = since_ns;
    for (int target = request.first_rank; target < request.end_rank; target++) {
        const struct win_control_block *control = win->targets[target].control;
        if (!target_lock_has_conflicting_waiters(control, request.exclusive))
            continue;
        for (int rank = 0; rank < win->size; rank++) {
            int64_t other_ns = control->ranks[rank].waiting_since_ns;
            if (other_ns && (request.exclusive || control->ranks[rank].requests_exclusive))
                oldest_ns = min(oldest_ns, other_ns);
        }
    }
    return oldest_ns;
}

static bool must_defer_request(const struct win *win, struct lock_request request, int64_t since_ns)
{
    int64_t oldest_ns = find_oldest_conflict(win, request, since_ns);
    return oldest_ns < since_ns && has_priority(get_time_ns() - oldest_ns);
}

static bool try_acquire_targets(const struct win *win, struct lock_request request)
{
    for (int rank = request.first_rank; rank < request.end_rank; rank++) {
        if (target_lock_try_acquire(win->targets[rank].control, request.exclusive))
            continue;
        while (rank-- > request.first_rank)
            target_lock_release(win, win->targets[rank].control, request.exclusive);
        return false;
    }
    return true;
}

/*
 * Enqueues `request`, or dequeues it if `since_ns` is 0. Sequentially consistent: either
 * target_lock_release reads the new `waiter_count`, or the waiter then reads the new
 * `holder_count`.
 */
static void publish_waiter(const struct win *win, struct lock_request request, int64_t since_ns)
{
    int increment = since_ns ? 1 : -1;
    for (int rank = request.first_rank; rank < request.end_rank; rank++) {
        struct win_control_block *control = win->targets[rank].control;
        control->ranks[win->rank].requests_exclusive = request.exclusive;
        control->ranks[win->rank].waiting_since_ns = since_ns;
        control->waiter_count += increment;
        if (request.exclusive)
            control->exclusive_waiter_count += increment;
    }
}

struct awaited_lock {
    const struct win_control_block *control;
    bool exclusive;
};

static bool is_lock_available(void *argument)
{
    const struct awaited_lock *lock = argument;
    return target_lock_is_available(lock->control->holder_count, lock->exclusive);
}

static void describe_lock_wait(struct wait_report *report, void *argument)
{
    const struct awaited_lock *lock = argument;
    fprintf(report->text, ", waiting for a lock that is held %s",
            lock->control->holder_count < 0 ? "exclusively" : "shared");
}

/* No rank notifies the doorbell when a priority interval ends, so a deferring rank polls. */
static void pause_deferred_request(const struct win *win, int64_t deferred_ns)
{
    win_poll(win);
    if (deferred_ns >= FIRST_PRIORITY_NS)
        call_pause(deferred_ns);
}

/*
 * Lets the oldest conflicting waiter go first, before the request is published. Otherwise that
 * waiter's next request would defer to this one, and ranks that share a core would form a convoy.
 */
static void yield_to_waiter(const struct win *win, struct lock_request request, int64_t since_ns)
{
    int64_t oldest_ns = find_oldest_conflict(win, request, since_ns);
    while (oldest_ns != since_ns && get_time_ns() - oldest_ns < FIRST_PRIORITY_NS &&
           find_oldest_conflict(win, request, since_ns) == oldest_ns)
        win_poll(win);
}

COLD void target_lock_acquire_contended(const struct win *win, struct lock_request request)
{
    int64_t since_ns = get_time_ns(), deferring_since_ns = since_ns;
    yield_to_waiter(win, request, since_ns);
    publish_waiter(win, request, since_ns);
    for (;;) {
        for (int rank = request.first_rank; rank < request.end_rank; rank++) {
            struct awaited_lock lock = {win->targets[rank].control, request.exclusive};
            if (is_lock_available(&lock))
                continue;
            endpoint_wait_until(win->comm->object.endpoint, is_lock_available, describe_lock_wait,
                                &lock);
            deferring_since_ns = get_time_ns();
        }
        if (must_defer_request(win, request, since_ns))
            pause_deferred_request(win, get_time_ns() - deferring_since_ns);
        else if (try_acquire_targets(win, request))
            break;
    }
    publish_waiter(win, request, 0);
}

void target_lock_acquire_all(const struct win *win)
{
    struct lock_request request = {0, win->size, false};
    bool contended = false;
    for (int rank = 0; rank < win->size; rank++)
        contended |= target_lock_has_conflicting_waiters(win->targets[rank].control, false);
    if (unlikely(contended || !try_acquire_targets(win, request)))
        target_lock_acquire_contended(win, request);
}
