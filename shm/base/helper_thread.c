#include "shm/base/helper_thread.h"

#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static struct helper_thread {
    pthread_t handle;
    void (*body)(void);
    _Atomic pid_t id; /* 0 unless the thread is running */
} helpers[HELPER_KIND_COUNT];

static void *run_helper_thread(void *argument)
{
    struct helper_thread *helper = argument;
    pthread_setname_np(pthread_self(), "mini_mpi");
    helper->id = gettid();
    helper->body();
    helper->id = 0;
    return nullptr;
}

int helper_thread_start(enum helper_thread_kind kind, void (*body)(void))
{
    assert(!helpers[kind].id);
    sigset_t all_signals, previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    helpers[kind].body = body;
    int error = pthread_create(&helpers[kind].handle, nullptr, run_helper_thread, &helpers[kind]);
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    return error;
}

void helper_thread_join(enum helper_thread_kind kind)
{
    pthread_join(helpers[kind].handle, nullptr);
}

bool is_helper_thread(pid_t thread_id)
{
    for (int kind = 0; kind < HELPER_KIND_COUNT; kind++)
        if (helpers[kind].id == thread_id)
            return true;
    return false;
}
