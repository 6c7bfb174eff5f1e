/* What the kernel reports about the threads of this process that are not blocked in MPI. */
#pragma once

#include <sys/types.h>

#include "shm/base/base.h"

struct thread_scan {
    bool all_blocked;
    int wake_signal;      /* a signal whose handler could wake one of the threads, or 0 */
    int64_t switch_count; /* their context switches: unchanged if none ran between two scans */
};

/*
 * Examines the program's threads, except the `count` in `blocked_in_mpi`, which it sorts. If
 * `accept_futex_waits`, one that waits for another of them with no timeout counts as blocked.
 */
struct thread_scan scan_threads(pid_t *blocked_in_mpi, int count, bool accept_futex_waits);
