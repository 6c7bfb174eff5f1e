/*
 * The layout of the arena's control area: the job_control_block with its rank slots, a
 * blocked_state per rank and, under --trace, a trace_log per rank.
 */
#include "shm/job/control_block.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "shm/job/blocked_state.h"
#include "shm/job/rank_process.h"
#include "shm/job/settings.h"
#include "shm/trace/file.h"
#include "shm/trace/log.h"

/* Otherwise the next file opened would get a closed stream's descriptor and receive its output. */
void open_missing_standard_streams(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
}

static size_t get_blocked_states_offset(int rank_count)
{
    return round_up(sizeof(struct job_control_block) + rank_count * sizeof(struct rank_slot),
                    CACHE_LINE);
}

bool job_create(struct arena *view, int rank_count, char *error_message, size_t error_capacity)
{
    if (rank_count < 1 || rank_count > JOB_MAX_RANKS) {
        snprintf(error_message, error_capacity, "cannot start %d ranks: a job has from 1 to %d",
                 rank_count, JOB_MAX_RANKS);
        return false;
    }
    open_missing_standard_streams();
    bool traced = settings.trace && *settings.trace;
    if (traced && !trace_file_open(settings.trace, error_message))
        return false;
    size_t bytes = round_up(
        get_blocked_states_offset(rank_count) + rank_count * sizeof(struct blocked_state), PAGE);
    int error = arena_create(view, rank_count,
                             bytes + (traced ? rank_count * trace_get_log_bytes(rank_count) : 0));
    if (error) {
        snprintf(error_message, error_capacity, "cannot create the job's shared memory: %s%s",
                 strerror(error), get_ulimit_hint(error));
        return false;
    }
    struct job_control_block *control = view->control;
    control->trace_offset = traced ? bytes : 0;
    for (int rank = 0; rank < rank_count; rank++) {
        control->slots[rank].memory_node = -1;
        control->slots[rank].locality = (struct locality){-1, -1};
    }
    return true;
}

struct blocked_state *get_blocked_state(struct job_control_block *control, int rank_count, int rank)
{
    assert(rank >= 0 && rank < rank_count);
    /* Separate from control->slots, so that only ranks that block touch these pages. */
    return (struct blocked_state *)((char *)control + get_blocked_states_offset(rank_count)) + rank;
}

struct blocked_state *get_own_blocked_state(void)
{
    return get_blocked_state(arena.control, arena.process_count, arena.self);
}

struct trace_log *trace_get_log(const struct arena *view, int rank)
{
    size_t offset = ((const struct job_control_block *)view->control)->trace_offset;
    return offset
               ? trace_get_log_in_array((char *)view->control + offset, view->process_count, rank)
               : nullptr;
}
