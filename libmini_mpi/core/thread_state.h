/*
 * A thread's state inside MPI: its stack of call frames, its locks and its errors. Private to
 * core/.
 *
 * The common tracked call has no frame: it is not nested and needs one lock, which is biased to its
 * thread. Its frame is materialized only if the call waits, nests or needs another lock.
 */
#pragma once

#include "libmini_mpi/core/call_frame.h"
#include "libmini_mpi/core/error.h"

struct thread_state {
    alignas(2 * CACHE_LINE) struct lock_owner lock_owner;
    struct call_frame *frame;        /* &root outside calls */
    struct call_frame *locked_frame; /* the frame whose `endpoints` are locked, or null */
    int process_lock_depth;          /* recursion depth */
    struct call_frame root;
    struct callback *callback; /* the innermost one in progress, or null */
    struct error_state errors;
    struct thread_state *next_free;
};

/* Null until the thread first needs its state. */
extern thread_local struct thread_state *current_thread __attribute__((visibility("hidden")));

/*
 * The thread's lock owner while its calls may omit frames, else null. If the owner holds a biased
 * lock, a frameless call is in progress. The initial-exec model saves a call to __tls_get_addr, but
 * dlopen then requires all of the library's thread-local data to be small.
 */
extern thread_local struct lock_owner *frameless_owner
    __attribute__((visibility("hidden"), tls_model("initial-exec")));

struct thread_state *create_thread_state(void) COLD;

/* Creates the frame of the frameless call in progress, which holds the lock of `endpoint`. */
void materialize_frame(struct thread_state *thread, struct endpoint *endpoint);

/* The endpoint of the frameless call in progress, or null. */
static ALWAYS_INLINE struct endpoint *get_frameless_endpoint(void)
{
    struct lock *lock = frameless_owner ? get_biased_lock(frameless_owner) : nullptr;
    return lock ? (struct endpoint *)container_of(lock, struct endpoint_base, lock) : nullptr;
}

/* Also materializes the current call's frame, and makes the next call use a frame. */
static ALWAYS_INLINE struct thread_state *get_thread_state(void)
{
    struct thread_state *thread = likely(current_thread) ? current_thread : create_thread_state();
    struct endpoint *endpoint = get_frameless_endpoint();
    if (endpoint)
        materialize_frame(thread, endpoint);
    frameless_owner = nullptr;
    return thread;
}

/* Returns the frame for a new call, with no endpoints. It is not yet thread->frame. */
static ALWAYS_INLINE struct call_frame *prepare_frame(struct thread_state *thread,
                                                      struct call_site site)
{
    if (unlikely(!thread->frame->inner))
        allocate_inner_frame(thread->frame);
    struct call_frame *frame = thread->frame->inner;
    frame->site = site;
    frame->callback = thread->callback;
    frame->count = 0;
    frame->uses_main = false;
    return frame;
}

static ALWAYS_INLINE void acquire_process_lock(struct thread_state *thread)
{
    if (thread->process_lock_depth++ == 0)
        lock_acquire(&ENDPOINT_BASE(&main_endpoint)->lock, &thread->lock_owner);
}

static ALWAYS_INLINE void release_process_lock(struct thread_state *thread)
{
    assert(thread->process_lock_depth > 0);
    if (--thread->process_lock_depth == 0)
        lock_release(&ENDPOINT_BASE(&main_endpoint)->lock, &thread->lock_owner);
}
