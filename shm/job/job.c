/* A joined rank's accesses to the control block: rank states, localities and the endpoint table. */
#include "shm/job/job.h"

#include <unistd.h>

#include "shm/job/liveness.h"
#include "shm/job/rank_process.h"
#include "shm/memory/pool.h"

struct rank_process rank_process;

bool job_is_rank_process(void)
{
    return getpid() == rank_process.pid;
}

bool job_claim_warning(int topic)
{
    assert(topic >= 0 && topic < 32);
    return !(atomic_fetch_or(&rank_process.control->issued_warnings, 1U << topic) & 1U << topic);
}

bool job_is_joined(void)
{
    return rank_process.joined;
}

void job_leave(void)
{
    assert(rank_process.joined);
    rank_process.control->slots[rank_process.rank].state = RANK_LEFT;
}

void job_resume(void)
{
    assert(rank_process.joined);
    rank_process.control->slots[rank_process.rank].state = RANK_JOINED;
}

pid_t job_get_pid(int rank)
{
    assert(rank >= 0 && rank < arena.process_count);
    return rank_process.in_supervisor_namespace ? rank_process.control->slots[rank].pid : 0;
}

bool job_has_rank_exited(int rank)
{
    /* If a rank dies while it is joined, the supervisor ends the job and reports the cause. */
    enum rank_state state = rank_process.control->slots[rank].state;
    if (state != RANK_LEFT)
        return state == RANK_EXITED;
    arena_restore_descriptor();
    return !liveness_is_rank_running(&arena, rank);
}

struct locality job_get_locality(int rank)
{
    assert(rank >= 0 && rank < arena.process_count);
    return rank_process.control->slots[rank].locality;
}

int job_add_endpoint(int local_index)
{
    int index = rank_process.control->endpoint_count;
    do {
        if (index == JOB_MAX_ENDPOINTS)
            return -1;
    } while (
        !atomic_compare_exchange_weak(&rank_process.control->endpoint_count, &index, index + 1));
    /* No block is ever freed to this pool, so every allocation is fresh, zeroed memory. */
    static struct pool mailbox_pool;
    rank_process.control->endpoints[index].mailbox_ref =
        pool_allocate(&mailbox_pool, MAILBOX_RESERVED_BYTES);
    rank_process.control->endpoints[index].local_index = local_index;
    return arena.process_count + index;
}

struct job_endpoint *job_get_endpoint(int id)
{
    assert(id >= arena.process_count &&
           id < arena.process_count + rank_process.control->endpoint_count);
    return &rank_process.control->endpoints[id - arena.process_count];
}

int job_get_endpoint_rank(int id)
{
    return id < arena.process_count ? id : arena_get_owner(job_get_endpoint(id)->mailbox_ref);
}
