/* Transfers file extents through io_uring, or with preadv and pwritev. */
#include "libmini_mpi/io/uring.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "shm/base/descriptor.h"
#include "shm/base/helper_thread.h"

enum { URING_ENTRIES = 128, URING_POLL_TIMEOUT_NS = 200000 };

static struct {
    struct io_uring queues;
    struct file_id file_id;
    int in_flight_count, reference_count;
    pthread_mutex_t mutex;  /* guards `state` and the submission queue */
    pthread_cond_t changed; /* signals a change to what `mutex` guards */
    enum { URING_CLOSED, URING_OPEN, URING_UNAVAILABLE } state;
} uring = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void advance_extent(struct file_extent *extent, int64_t bytes)
{
    assert(bytes >= 0 && bytes <= extent->bytes);
    extent->offset += bytes;
    extent->position += bytes;
    extent->bytes -= bytes;
    if (extent->bytes == 0)
        return;
    for (; bytes >= (int64_t)extent->memory->iov_len; extent->memory++, extent->span_count--)
        bytes -= extent->memory->iov_len;
    extent->memory->iov_base = (char *)extent->memory->iov_base + bytes;
    extent->memory->iov_len -= bytes;
}

static bool open_uring(void)
{
    if (io_uring_queue_init(URING_ENTRIES, &uring.queues, 0) < 0)
        return false;
    uring.file_id = get_file_id(uring.queues.ring_fd);
    /* Keep the kernel's worker threads off other ranks' cores. */
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        io_uring_register_iowq_aff(&uring.queues, sizeof cores, &cores);
    /* A seccomp filter may allow io_uring_setup and still deny io_uring_enter. */
    if (io_uring_get_events(&uring.queues) >= 0)
        return true;
    io_uring_queue_exit(&uring.queues);
    return false;
}

static void require_uring_descriptor(void)
{
    descriptor_verify(uring.queues.ring_fd, uring.file_id, "the io_uring of MPI's file I/O");
}

static void check_uring_result(int result)
{
    if (result < 0 && result != -EINTR && result != -EAGAIN && result != -EBUSY)
        die("io_uring_enter on descriptor %d failed: %s", uring.queues.ring_fd, strerror(-result));
}

static void run_submitter(void)
{
    bool opened = open_uring();
    pthread_mutex_lock(&uring.mutex);
    uring.state = opened ? URING_OPEN : URING_UNAVAILABLE;
    pthread_cond_signal(&uring.changed);
    while (uring.state == URING_OPEN) {
        if (io_uring_sq_ready(&uring.queues)) {
            require_uring_descriptor();
            check_uring_result(io_uring_submit(&uring.queues));
        } else {
            pthread_cond_wait(&uring.changed, &uring.mutex);
        }
    }
    pthread_mutex_unlock(&uring.mutex);
    if (opened) {
        require_uring_descriptor();
        io_uring_queue_exit(&uring.queues);
    }
}

static void start_submitter(void)
{
    pthread_mutex_lock(&uring.mutex);
    bool started = helper_thread_start(HELPER_IO_SUBMITTER, run_submitter) == 0;
    if (!started)
        uring.state = URING_UNAVAILABLE;
    while (uring.state == URING_CLOSED)
        pthread_cond_wait(&uring.changed, &uring.mutex);
    pthread_mutex_unlock(&uring.mutex);
    if (started && uring.state == URING_UNAVAILABLE)
        helper_thread_join(HELPER_IO_SUBMITTER);
}

void uring_retain(void)
{
    uring.reference_count++;
}

void uring_release(void)
{
    assert(uring.reference_count > 0);
    if (--uring.reference_count > 0 || uring.state != URING_OPEN)
        return;
    pthread_mutex_lock(&uring.mutex);
    uring.state = URING_CLOSED;
    pthread_mutex_unlock(&uring.mutex);
    pthread_cond_signal(&uring.changed);
    helper_thread_join(HELPER_IO_SUBMITTER);
}

/* Reads from the page cache. Returns the index of the first extent that would block, or `count`. */
static int read_cached_extents(int fd, struct file_extent *extents, int count)
{
    for (int i = 0; i < count; i++) {
        while (extents[i].bytes > 0) {
            ssize_t transferred_bytes = preadv2(fd, extents[i].memory, extents[i].span_count,
                                                extents[i].offset, RWF_NOWAIT);
            if (transferred_bytes <= 0)
                return transferred_bytes == 0 ? count : i;
            advance_extent(&extents[i], transferred_bytes);
        }
    }
    return count;
}

void uring_start_extents(int fd, bool writing, struct file_extent *extents, int count,
                         int *in_flight_count)
{
    int first = writing ? 0 : read_cached_extents(fd, extents, count);
    if (first < count && uring.state == URING_CLOSED)
        start_submitter();
    if (first == count || uring.state == URING_UNAVAILABLE)
        return;
    pthread_mutex_lock(&uring.mutex);
    for (int i = first; i < count && uring.in_flight_count < URING_ENTRIES; i++) {
        struct io_uring_sqe *entry = io_uring_get_sqe(&uring.queues);
        assert(entry);
        io_uring_prep_rw(writing ? IORING_OP_WRITEV : IORING_OP_READV, entry, fd, extents[i].memory,
                         extents[i].span_count, extents[i].offset);
        io_uring_sqe_set_data(entry, &extents[i]);
        extents[i].in_flight_count = in_flight_count;
        ++*in_flight_count;
        uring.in_flight_count++;
    }
    pthread_mutex_unlock(&uring.mutex);
    pthread_cond_signal(&uring.changed);
}

void uring_reap_completions(int min_completions)
{
    if (min_completions) {
        require_uring_descriptor();
        check_uring_result(io_uring_enter(uring.queues.ring_fd, 0, min_completions,
                                          IORING_ENTER_GETEVENTS, nullptr));
    }
    struct io_uring_cqe *entry;
    while (io_uring_peek_cqe(&uring.queues, &entry) == 0) {
        struct file_extent *extent = io_uring_cqe_get_data(entry);
        advance_extent(extent, max(entry->res, 0));
        assert(*extent->in_flight_count > 0 && uring.in_flight_count > 0);
        --*extent->in_flight_count;
        uring.in_flight_count--;
        io_uring_cqe_seen(&uring.queues, entry);
    }
}

void uring_poll_completions(void)
{
    require_uring_descriptor();
    ppoll(&(struct pollfd){.fd = uring.queues.ring_fd, .events = POLLIN}, 1,
          &(struct timespec){.tv_nsec = URING_POLL_TIMEOUT_NS}, nullptr);
}

static ssize_t issue_extent_syscall(int fd, bool writing, const struct file_extent *extent)
{
    if (extent->span_count > 1)
        return (writing ? pwritev : preadv)(fd, extent->memory, extent->span_count, extent->offset);
    return writing ? pwrite(fd, extent->memory->iov_base, extent->bytes, extent->offset)
                   : pread(fd, extent->memory->iov_base, extent->bytes, extent->offset);
}

int file_extent_finish(int fd, bool writing, struct file_extent *extent)
{
    while (extent->bytes > 0) {
        ssize_t transferred_bytes = issue_extent_syscall(fd, writing, extent);
        if (transferred_bytes == 0)
            return writing ? ENOSPC : 0;
        if (transferred_bytes > 0)
            advance_extent(extent, transferred_bytes);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}
