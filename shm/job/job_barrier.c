#include "shm/job/job_barrier.h"

#include "shm/job/control_block.h"

void job_barrier_enter(const struct arena *view, int rank, enum job_barrier barrier)
{
    assert(rank >= 0 && rank < view->process_count && barrier < JOB_BARRIER_COUNT);
    struct job_control_block *control = view->control;
    if (atomic_exchange(&control->slots[rank].entered_barrier[barrier], true) ||
        atomic_fetch_add(&control->barrier_counts[barrier], 1) != view->process_count - 1)
        return;
    /*
     * Orders the increment of barrier_counts before the doorbell loads. A waiter arms its doorbell,
     * then loads barrier_counts.
     */
    doorbell_issue_fence();
    for (int peer = 0; peer < view->process_count; peer++) {
        doorbell_notify_after_fence(arena_get_process_header(view, peer), EVENT_URGENT);
    }
}

bool job_barrier_is_complete(enum job_barrier barrier)
{
    const struct job_control_block *control = arena.control;
    return control->barrier_counts[barrier] == arena.process_count;
}
