/*
 * Deadlock detection. A rank that has slept for BLOCKED_THRESHOLD_NS without a notification
 * describes its wait and publishes its `blocked_sequence` (see snapshot.h). Only another rank can
 * notify it, so if two equal snapshots find every rank blocked or exited, the job is deadlocked.
 *
 * A rank with several endpoints is blocked while the doorbells of all its sleeping threads keep
 * their words.
 *
 * If a signal handler could wake a thread that then calls MPI, the deadlock is not certain: it is
 * reported, and the job continues.
 *
 * The blocked ranks take the snapshots, so detection needs no supervisor and costs a running job
 * nothing.
 */
#pragma once

#include <stdatomic.h>

#include "shm/job/blocked_state.h"

enum { STATUS_DEADLOCK = 123 };

/* True from 300 ms before --timeout expires. Polling ranks must then publish their wait state. */
bool is_status_requested(void);

/* A blocked rank's state between calls of check_deadlock. Initially zero. */
struct deadlock_detector {
    uint64_t fingerprint; /* of the last snapshot, or 0 if a rank was running */
    int64_t since_ns;     /* when `fingerprint` was first seen */
    int running_id;       /* for take_snapshot */
};

/* Takes a snapshot. Reports a deadlock, and terminates the job if the deadlock is certain. */
void check_deadlock(struct deadlock_detector *detector);

/* If a rank has reported a deadlock, flushes this process's output and never returns. */
void halt_if_deadlocked(void);

/* Returns every rank's state, as lines that each begin with a newline. The caller frees it. */
char *format_wait_states(struct job_control_block *control, int rank_count);
