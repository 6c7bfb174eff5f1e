/*
 * Reads and writes of file extents. The process's io_uring, created on first use, is best effort:
 * file_extent_finish transfers whatever the io_uring has not, with system calls. That rule covers
 * short transfers, a full submission queue and a kernel that denies io_uring.
 *
 * The kernel notifies the thread that submitted a request as if by a signal, both on completion and
 * to create a worker, which makes that thread's epoll_wait fail with EINTR. No setup flag covers
 * both cases. So a thread of the library creates the io_uring and submits, and callers only fill
 * the submission queue and read the completion queue.
 */
#pragma once

#include <sys/uio.h>

#include "shm/base/base.h"

struct file_extent {
    int64_t offset, bytes; /* the range of the file still to transfer */
    int64_t position;      /* of `offset`, in the transfer's memory cursor */
    int64_t total_bytes;   /* the initial value of `bytes` */
    struct iovec *memory;
    int span_count;
    int *in_flight_count; /* counts this extent while it is in the io_uring */
};

/* Each open file holds a reference. The last release closes the io_uring and joins its thread. */
void uring_retain(void);
void uring_release(void);

/* Reads cached `extents` immediately, and submits as many of the others as the queue holds. */
void uring_start_extents(int fd, bool writing, struct file_extent *extents, int count,
                         int *in_flight_count);

/* Waits for `min_completions`, then advances the extent of every completion queue entry. */
void uring_reap_completions(int min_completions);

/* Blocks until a completion is available, for at most URING_POLL_TIMEOUT_NS. */
void uring_poll_completions(void);

/*
 * Returns 0 or an errno value. A read that reaches the end of the file leaves extent->bytes above
 * 0.
 */
int file_extent_finish(int fd, bool writing, struct file_extent *extent);
