#include "shm/diagnostics/deadlock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shm/base/flush.h"
#include "shm/diagnostics/snapshot.h"
#include "shm/diagnostics/symbolize.h"
#include "shm/job/control_block.h"
#include "shm/job/settings.h"
#include "shm/transport/channel.h"

/* A topic of job_claim_warning. The low topics are the kinds of collective. */
enum { WARNING_POSSIBLE_DEADLOCK = 31 };

static_assert(BLOCKED_ON_OTHER_ENDPOINTS % 2 == 0, "take_snapshot compares odd sequences");

constexpr int64_t FLUSH_TIMEOUT_NS = 5'000'000'000;

bool is_status_requested(void)
{
    const struct job_control_block *control = arena.control;
    return atomic_load_explicit(&control->status_requested, memory_order_relaxed);
}

/* What a snapshot finds besides the fingerprint. */
struct deadlock_snapshot {
    int64_t oldest_heartbeat_ns;
    bool any_in_session, any_finalized;
    int wake_signal, wakeable_rank; /* of the lowest rank that has such a signal */
};

/*
 * A thread that wakes clears its rank's blocked_sequence before its endpoint's, so the endpoints
 * must be read before the ranks. take_snapshot does so, because their ids are higher.
 */
static uint32_t read_blocked_sequence(int id, void *context)
{
    if (id >= arena.process_count) {
        uint32_t sequence = job_get_endpoint(id)->blocked_sequence;
        return sequence ? sequence : SEQUENCE_INACTIVE;
    }
    struct deadlock_snapshot *snapshot = context;
    struct job_control_block *control = arena.control;
    const struct blocked_state *blocked = get_blocked_state(control, arena.process_count, id);
    enum rank_state state = control->slots[id].state;
    bool is_finalized = state == RANK_LEFT && blocked->finalized;
    snapshot->any_finalized |= is_finalized;
    if (is_finalized || state == RANK_EXITED)
        return SEQUENCE_INACTIVE;
    uint32_t sequence = blocked->blocked_sequence;
    snapshot->oldest_heartbeat_ns = min(snapshot->oldest_heartbeat_ns, blocked->heartbeat_ns);
    snapshot->any_in_session |= blocked->in_session;
    int wake_signal = blocked->wake_signal;
    if (wake_signal) {
        snapshot->wake_signal = wake_signal;
        snapshot->wakeable_rank = id;
    }
    return sequence;
}

static void report_possible_deadlock(const struct deadlock_snapshot *snapshot)
{
    /* A partial line may identify the cause, and the user will probably kill the job. */
    if (ftrylockfile(stdout) == 0) {
        fflush(stdout);
        funlockfile(stdout);
    }
    if (!job_claim_warning(WARNING_POSSIBLE_DEADLOCK))
        return;
    char *message, *report = format_wait_states(arena.control, arena.process_count);
    FILE *out = open_text_stream(&message);
    fprintf(out,
            "possible deadlock: no rank can go on unless a signal handler wakes a thread; the job "
            "continues, because rank %d handles signal %d (%s)%s",
            snapshot->wakeable_rank, snapshot->wake_signal, strsignal(snapshot->wake_signal),
            report);
    fclose(out);
    print_diagnostic(message);
    free(message);
    free(report);
}

void halt_if_deadlocked(void)
{
    const struct job_control_block *control = arena.control;
    if (!control->deadlocked)
        return;
    flush_before_abort();
    get_own_blocked_state()->flushed = true;
    for (;;)
        pause();
}

/* The supervisor kills the other ranks after job_fail, so they must flush before that call. */
static void flush_blocked_ranks(void)
{
    int64_t deadline = get_time_ns() + FLUSH_TIMEOUT_NS;
    for (int rank = 0; rank < arena.process_count; rank++)
        if (get_blocked_state(arena.control, arena.process_count, rank)->blocked_sequence)
            doorbell_notify(&get_mailbox(rank)->doorbell, EVENT_URGENT);
    flush_before_abort();
    get_own_blocked_state()->flushed = true;
    for (int rank = 0; rank < arena.process_count; rank++) {
        const struct blocked_state *blocked =
            get_blocked_state(arena.control, arena.process_count, rank);
        while (blocked->blocked_sequence && !blocked->flushed && get_time_ns() < deadline)
            usleep(1000);
    }
}

void check_deadlock(struct deadlock_detector *detector)
{
    struct job_control_block *control = arena.control;
    struct deadlock_snapshot snapshot = {.oldest_heartbeat_ns = INT64_MAX};
    get_own_blocked_state()->heartbeat_ns = get_time_ns();
    uint64_t fingerprint = take_snapshot(arena.process_count + control->endpoint_count,
                                         read_blocked_sequence, &snapshot, &detector->running_id);
    /* A finalized rank may start a session and unblock a rank that is in one. */
    if (!fingerprint || (snapshot.any_in_session && snapshot.any_finalized)) {
        detector->fingerprint = 0;
        return;
    }
    if (fingerprint != detector->fingerprint) {
        detector->fingerprint = fingerprint;
        detector->since_ns = get_time_ns();
    }
    /* A rank that is stopped in a debugger has no recent heartbeat, and is not deadlocked. */
    if (snapshot.oldest_heartbeat_ns <= detector->since_ns)
        return;
    if (snapshot.wake_signal) {
        report_possible_deadlock(&snapshot);
        return;
    }
    if (atomic_exchange(&control->deadlocked, true))
        return;
    const char *report = format_wait_states(control, arena.process_count);
    flush_blocked_ranks();
    job_fail(STATUS_DEADLOCK, "deadlock: no rank can go on%s%s",
             settings.check ? " (under --check, nothing but MPI_Bsend is buffered)" : "", report);
}
