/*
 * The fastest rank sets the rate, and the input is buffered for the others: a rank that does not
 * read may be waiting for a message from one that does.
 */
#include "tools/mpiexec/stdin_broadcast.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "shm/job/rank_process.h"
#include "tools/common/tool.h"

enum { READ_BYTES = 65536, BACKGROUND_RETRY_MS = 100 };

static int *read_ends;

struct broadcast {
    int rank_count;
    int *write_ends; /* -1 once closed */
    size_t *offsets; /* of each rank's next byte in `buffer` */
    char *buffer;
    size_t buffered_bytes;
    bool is_at_end;
};

static void discard_delivered_input(struct broadcast *state)
{
    size_t delivered_bytes = state->buffered_bytes;
    for (int rank = 0; rank < state->rank_count; rank++)
        delivered_bytes = min(delivered_bytes, state->offsets[rank]);
    /* Waiting for half of the buffer keeps the total cost of memmove linear. */
    if (delivered_bytes <= state->buffered_bytes / 2)
        return;
    state->buffered_bytes -= delivered_bytes;
    memmove(state->buffer, state->buffer + delivered_bytes, state->buffered_bytes);
    for (int rank = 0; rank < state->rank_count; rank++)
        state->offsets[rank] -= delivered_bytes;
}

static void read_input(struct broadcast *state)
{
    discard_delivered_input(state);
    state->buffer = reallocate(state->buffer, state->buffered_bytes + READ_BYTES, 1);
    ssize_t length = read(STDIN_FILENO, state->buffer + state->buffered_bytes, READ_BYTES);
    /* With SIGTTIN blocked, a background job gets EIO from its terminal. */
    if (length < 0 && (errno == EAGAIN || (errno == EIO && isatty(STDIN_FILENO))))
        poll(nullptr, 0, BACKGROUND_RETRY_MS);
    else
        state->is_at_end = length <= 0;
    state->buffered_bytes += max(length, 0);
}

/* Returns true if the rank's pipe was full. */
static bool write_input(struct broadcast *state, int rank)
{
    size_t *offset = &state->offsets[rank];
    if (*offset < state->buffered_bytes)
        *offset += max(write(state->write_ends[rank], state->buffer + *offset,
                             state->buffered_bytes - *offset),
                       0);
    if (*offset == state->buffered_bytes && state->is_at_end && state->write_ends[rank] >= 0) {
        close(state->write_ends[rank]);
        state->write_ends[rank] = -1;
    }
    return *offset < state->buffered_bytes;
}

[[noreturn]] static void run_broadcast(struct broadcast *state)
{
    struct pollfd *polled = allocate(state->rank_count + 1, sizeof *polled);
    for (;;) {
        int full_count = 0;
        for (int rank = 0; rank < state->rank_count; rank++)
            if (write_input(state, rank))
                polled[++full_count] =
                    (struct pollfd){.fd = state->write_ends[rank], .events = POLLOUT};
        if (state->is_at_end && full_count == 0)
            _exit(0);
        bool needs_input = !state->is_at_end && full_count < state->rank_count;
        polled[0] = (struct pollfd){.fd = needs_input ? STDIN_FILENO : -1, .events = POLLIN};
        if (poll(polled, full_count + 1, -1) > 0 && polled[0].revents)
            read_input(state);
    }
}

/* The process ends with mpiexec. Of the terminal's signals, only Ctrl-Z affects it. */
static void init_broadcast_process(pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(0);
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGTSTP);
    sigprocmask(SIG_SETMASK, &blocked, nullptr);
}

void stdin_broadcast_start(int rank_count)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    open_missing_standard_streams();
    struct broadcast state = {.rank_count = rank_count,
                              .write_ends = allocate(rank_count, sizeof(int)),
                              .offsets = allocate(rank_count, sizeof(size_t))};
    read_ends = allocate(rank_count, sizeof(int));
    int rank = 0;
    for (int ends[2]; rank < rank_count && pipe2(ends, O_CLOEXEC) == 0; rank++) {
        fcntl(ends[1], F_SETFL, O_NONBLOCK);
        read_ends[rank] = ends[0];
        state.write_ends[rank] = ends[1];
    }
    pid_t parent = getpid(), pid = rank == rank_count ? fork() : -1;
    if (pid < 0)
        exit_with_error(1, "cannot copy stdin to %d ranks: %s%s", rank_count, strerror(errno),
                        get_ulimit_hint(errno));
    if (pid == 0) {
        init_broadcast_process(parent);
        run_broadcast(&state);
    }
    for (rank = 0; rank < rank_count; rank++)
        close(state.write_ends[rank]);
    setrlimit(RLIMIT_NOFILE, &limit);
}

void stdin_broadcast_attach(int rank)
{
    dup2(read_ends[rank], STDIN_FILENO);
}
