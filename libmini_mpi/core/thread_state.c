#include "libmini_mpi/core/thread_state.h"

thread_local struct thread_state *current_thread;
thread_local struct lock_owner *frameless_owner __attribute__((tls_model("initial-exec")));

/* States are reused, never freed: a lock may still be biased to a thread that has exited. */
static struct {
    pthread_once_t once;
    pthread_key_t key;
    pthread_mutex_t mutex;
    struct thread_state *first;
} free_threads = {.once = PTHREAD_ONCE_INIT, .mutex = PTHREAD_MUTEX_INITIALIZER};

static void recycle_thread_state(void *thread)
{
    current_thread = nullptr;
    frameless_owner = nullptr;
    ((struct thread_state *)thread)->errors = (struct error_state){};
    pthread_mutex_lock(&free_threads.mutex);
    ((struct thread_state *)thread)->next_free = free_threads.first;
    free_threads.first = thread;
    pthread_mutex_unlock(&free_threads.mutex);
}

static void create_thread_key(void)
{
    pthread_key_create(&free_threads.key, recycle_thread_state);
}

struct thread_state *create_thread_state(void)
{
    pthread_mutex_lock(&free_threads.mutex);
    struct thread_state *thread = free_threads.first;
    if (thread)
        free_threads.first = thread->next_free;
    pthread_mutex_unlock(&free_threads.mutex);
    if (!thread) {
        thread = allocate_cache_aligned(sizeof *thread);
        thread->frame = &thread->root;
    }
    pthread_once(&free_threads.once, create_thread_key);
    pthread_setspecific(free_threads.key, thread);
    return current_thread = thread;
}

void materialize_frame(struct thread_state *thread, struct endpoint *endpoint)
{
    struct call_frame *frame = thread->frame = prepare_frame(thread, ENDPOINT_BASE(endpoint)->call);
    add_endpoint(frame, endpoint);
    frame->callback = nullptr; /* a nested call always has a frame */
    frame->locks_process = frame->uses_main;
    frame->owns_locks = !frame->uses_main;
    frame->suspended_outer = (struct suspended_call){};
    frame->trace_event.log_index = 0;
    thread->process_lock_depth = frame->locks_process;
    thread->locked_frame = frame->owns_locks ? frame : nullptr;
}

struct callback **get_innermost_callback(void)
{
    return &(current_thread ? current_thread : create_thread_state())->callback;
}

/* get_thread_state ensures that calls made by an error handler have frames. */
struct error_state *get_thread_error_state(void)
{
    return &get_thread_state()->errors;
}
