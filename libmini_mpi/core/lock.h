/*
 * A biased lock: it costs no atomic instruction while only one thread uses it, which is common even
 * under MPI_THREAD_MULTIPLE. A thread that acquires it many times in a row becomes its bias owner:
 *
 *     bias owner                            revoking thread, holding `mutex`
 *     1. store biased_lock = lock           1. store bias_owner = null
 *     2. enter if still the bias_owner      2. wait until the owner's biased_lock != lock
 *
 * Each side needs a store-load fence between its steps. The revoking thread supplies both with
 * membarrier(2), so the bias owner needs only a compiler barrier.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "shm/base/base.h"

/* Per-thread state. It must outlive its thread, and a later thread may reuse it. */
struct lock_owner {
    _Atomic(struct lock *) biased_lock; /* held without its mutex, or null */
};

struct lock {
    _Atomic(struct lock_owner *) bias_owner;
    bool contended;   /* the holder is not bias_owner, so other threads may be waiting */
    int waiter_count; /* threads that released the lock to wait, and will reacquire it */
    int acquire_count, revocation_count;
    struct lock_owner *last_owner;
    pthread_mutex_t mutex;
};

#define LOCK_INITIALIZER {.mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP}

/* Call it once, before a second thread can acquire any lock. Until then locks are plain mutexes. */
void enable_lock_biasing(void);

/*
 * Whether the program runs under ThreadSanitizer but this library is not instrumented. The
 * sanitizer then sees only the ordering that pthread mutexes provide.
 */
bool is_under_external_tsan(void);

void lock_acquire_mutex(struct lock *lock, struct lock_owner *owner);

static ALWAYS_INLINE bool lock_is_biased_to(struct lock *lock, const struct lock_owner *owner)
{
    return atomic_load_explicit(&lock->bias_owner, memory_order_relaxed) == owner;
}

static ALWAYS_INLINE struct lock *get_biased_lock(struct lock_owner *owner)
{
    return atomic_load_explicit(&owner->biased_lock, memory_order_relaxed);
}

static ALWAYS_INLINE void release_biased_lock(struct lock_owner *owner)
{
    atomic_store_explicit(&owner->biased_lock, nullptr, memory_order_release);
}

/*
 * Acquires `lock` without its mutex if it is biased to `owner`, which holds no other biased lock.
 */
static ALWAYS_INLINE bool try_lock_biased(struct lock *lock, struct lock_owner *owner)
{
    if (unlikely(get_biased_lock(owner)))
        return false;
    atomic_store_explicit(&owner->biased_lock, lock, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (likely(lock_is_biased_to(lock, owner)))
        return true;
    release_biased_lock(owner);
    return false;
}

static ALWAYS_INLINE void lock_acquire(struct lock *lock, struct lock_owner *owner)
{
    if (!try_lock_biased(lock, owner))
        lock_acquire_mutex(lock, owner);
}

static ALWAYS_INLINE void lock_release(struct lock *lock, struct lock_owner *owner)
{
    if (likely(get_biased_lock(owner) == lock))
        release_biased_lock(owner);
    else
        pthread_mutex_unlock(&lock->mutex);
}
