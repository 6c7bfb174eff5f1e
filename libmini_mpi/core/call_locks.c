/* Changing the locks of a call in progress: the nested process lock, and suspension for a wait. */
#include "libmini_mpi/core/thread_state.h"
#include "shm/sync/backoff.h"

void process_lock_nested(void)
{
    acquire_process_lock(get_thread_state());
}

void process_unlock_nested(void)
{
    release_process_lock(get_thread_state());
}

static void release_for_wait(struct endpoint *endpoint, struct thread_state *thread)
{
    ENDPOINT_BASE(endpoint)->lock.waiter_count++;
    lock_release(&ENDPOINT_BASE(endpoint)->lock, &thread->lock_owner);
}

static void reacquire_after_wait(struct endpoint *endpoint, struct thread_state *thread)
{
    lock_acquire(&ENDPOINT_BASE(endpoint)->lock, &thread->lock_owner);
    assert(ENDPOINT_BASE(endpoint)->lock.waiter_count > 0);
    ENDPOINT_BASE(endpoint)->lock.waiter_count--;
}

bool call_is_uncontended(void)
{
    struct endpoint *endpoint = get_frameless_endpoint();
    return endpoint && lock_is_biased_to(&ENDPOINT_BASE(endpoint)->lock, frameless_owner);
}

struct suspended_call call_suspend(void)
{
    if (!call_state.threaded)
        return (struct suspended_call){};
    struct thread_state *thread = get_thread_state();
    struct suspended_call call = {thread->locked_frame, thread->process_lock_depth};
    if (call.process_lock_depth)
        release_for_wait(&main_endpoint, thread);
    for (int i = 0; call.locked_frame && i < call.locked_frame->count; i++)
        release_for_wait(call.locked_frame->endpoints[i], thread);
    thread->locked_frame = nullptr;
    thread->process_lock_depth = 0;
    return call;
}

void call_resume(struct suspended_call call)
{
    if (!call.locked_frame && !call.process_lock_depth)
        return;
    struct thread_state *thread = get_thread_state();
    assert(!thread->locked_frame && thread->process_lock_depth == 0);
    for (int i = 0; call.locked_frame && i < call.locked_frame->count; i++)
        reacquire_after_wait(call.locked_frame->endpoints[i], thread);
    if (call.process_lock_depth)
        reacquire_after_wait(&main_endpoint, thread);
    thread->locked_frame = call.locked_frame;
    thread->process_lock_depth = call.process_lock_depth;
    publish_call_site(thread->frame);
}

void call_pause(int64_t waited_ns)
{
    struct suspended_call call = call_suspend();
    pause_between_polls(waited_ns);
    call_resume(call);
}
