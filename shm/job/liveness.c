#include "shm/job/liveness.h"

#include <errno.h>
#include <signal.h>

#include "shm/job/control_block.h"

static struct flock make_lock(int rank)
{
    return (struct flock){
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank - SUPERVISOR_INDEX, .l_len = 1};
}

bool liveness_acquire_lock(const struct arena *view, int rank)
{
    struct flock lock = make_lock(rank);
    return fcntl(view->fd, F_SETLK, &lock) == 0;
}

pid_t liveness_get_lock_owner(const struct arena *view, int rank)
{
    struct flock lock = make_lock(rank);
    return fcntl(view->fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : -1;
}

bool liveness_is_rank_running(const struct arena *view, int rank)
{
    const struct job_control_block *control = view->control;
    const struct rank_slot *slot = &control->slots[rank];
    if (slot->state == RANK_EXITED)
        return false;
    if (!slot->is_indirect_child || liveness_get_lock_owner(view, rank) >= 0)
        return true;
    /* The rank may have lost its lock by closing the descriptor. */
    if (slot->pid && liveness_get_lock_owner(view, SUPERVISOR_INDEX) == control->supervisor_pid)
        return kill(slot->pid, 0) == 0 || errno != ESRCH;
    return slot->state != RANK_LEFT;
}
