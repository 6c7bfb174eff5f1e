#include "libmini_mpi/progress/blocked_threads.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libmini_mpi/progress/endpoint.h"
#include "libmini_mpi/progress/thread_states.h"
#include "shm/diagnostics/symbolize.h"
#include "shm/sync/backoff.h"

struct blocked_thread {
    struct list link;
    pid_t thread_id;
    const struct armed_endpoint *endpoints;
    int endpoint_count;
    struct wait_report report;
    char *text;
};

/* The report has no space for more threads, so later threads omit their unexpected messages. */
enum { MAX_DETAILED_THREADS = 64 };

/* The process lock guards these variables. */
static struct list blocked_threads = {&blocked_threads, &blocked_threads};
static int blocked_thread_count;
static struct deadlock_detector detector;
static int64_t last_switch_count; /* of the previous thread scan, or -1 */

/* One blocked thread per process checks for deadlock in each interval of BLOCKED_THRESHOLD_NS. */
static _Atomic int64_t next_check_ns;

static bool is_notified(const struct blocked_thread *thread)
{
    for (int i = 0; i < thread->endpoint_count; i++)
        if (thread->endpoints[i].endpoint->transport.mailbox->doorbell.word !=
            thread->endpoints[i].armed)
            return true;
    return false;
}

/*
 * Below MPI_THREAD_MULTIPLE no other thread may call MPI while this thread is in a call. With
 * endpoints, threads that have only waited for each other since the last scan count as blocked.
 */
static bool are_all_threads_blocked(void)
{
    if (!call_state.threaded || (call_state.finalizing && !call_state.session_count))
        return true;
    pid_t *threads = allocate(blocked_thread_count, sizeof *threads), *next = threads;
    list_for_each(link, &blocked_threads)
        *next++ = container_of(link, struct blocked_thread, link)->thread_id;
    struct thread_scan scan = scan_threads(threads, blocked_thread_count, has_endpoints());
    free(threads);
    /* A count of 0 means that all are in MPI, which needs no second scan to confirm it. */
    bool unchanged = scan.switch_count == 0 || scan.switch_count == last_switch_count;
    last_switch_count = scan.all_blocked ? scan.switch_count : -1;
    if (!scan.all_blocked || !unchanged)
        return false;
    get_own_blocked_state()->wake_signal = scan.wake_signal;
    return true;
}

/* The doorbell value on which main_endpoint is blocked, or 0 if any thread can still run. */
static uint32_t compute_blocked_sequence(void)
{
    uint32_t word = BLOCKED_ON_OTHER_ENDPOINTS;
    list_for_each(link, &blocked_threads) {
        const struct blocked_thread *thread = container_of(link, struct blocked_thread, link);
        if (is_notified(thread))
            return 0;
        for (int i = 0; i < thread->endpoint_count; i++) {
            struct armed_endpoint entry = thread->endpoints[i];
            if (entry.endpoint == &main_endpoint)
                word = entry.armed;
            else
                job_get_endpoint(entry.endpoint->transport.id)->blocked_sequence = entry.armed;
        }
    }
    return are_all_threads_blocked() ? word : 0;
}

static void publish_wait_reports(void)
{
    struct blocked_state *state = get_own_blocked_state();
    size_t used = 0;
    state->blocked_sequence = 0;
    state->wake_signal = 0;
    detector.fingerprint = 0;
    last_switch_count = -1;
    state->awaited_count = 0;
    state->text[0] = '\0';
    list_for_each(link, &blocked_threads) {
        const struct blocked_thread *thread = container_of(link, struct blocked_thread, link);
        const struct wait_report *report = &thread->report;
        if (used >= WAIT_TEXT_BYTES)
            break;
        used += snprintf(state->text + used, WAIT_TEXT_BYTES - used, "%s%s",
                         !used                                ? ""
                         : report->endpoint == &main_endpoint ? "\nanother thread: "
                                                              : "\n",
                         thread->text);
        for (int i = 0; i < report->awaited_count && state->awaited_count < MAX_AWAITED_RANKS; i++)
            state->awaited[state->awaited_count++] = report->awaited[i];
    }
    state->in_session = call_state.session_count > 0;
    state->heartbeat_ns = get_time_ns();
}

static void register_blocked_thread(struct blocked_thread *thread, const char *prefix,
                                    describe_wait_fn *describe, void *argument)
{
    thread->report.text = open_text_stream(&thread->text);
    fputs(prefix, thread->report.text);
    write_wait_report(&thread->report, describe, argument);
    if (blocked_thread_count++ < MAX_DETAILED_THREADS)
        describe_unexpected_messages(&thread->report);
    fclose(thread->report.text);
    list_append(&blocked_threads, &thread->link);
    publish_wait_reports();
}

static void unregister_blocked_thread(struct blocked_thread *thread)
{
    list_remove(&thread->link);
    blocked_thread_count--;
    free(thread->text);
}

static bool run_mismatch_checks(const struct wait_report *report)
{
    for (int i = 0; i < report->mismatch_check_count; i++)
        if (report->mismatch_checks[i].run(report->mismatch_checks[i].argument))
            return true;
    return false;
}

/* Returns true if this thread must run the next deadlock check. */
static bool claim_deadlock_check(void)
{
    int64_t deadline = next_check_ns, now = get_time_ns();
    return now >= deadline &&
           atomic_compare_exchange_strong(&next_check_ns, &deadline, now + BLOCKED_THRESHOLD_NS);
}

/*
 * Sleeps without locks until the doorbell is notified or a deadlock or mismatch check is due.
 * Returns the result of claim_deadlock_check.
 */
static bool sleep_without_locks(const struct blocked_thread *thread)
{
    struct suspended_call call = call_suspend();
    bool claimed;
    do {
        /* A futex wait covers one doorbell, so several are polled. */
        if (thread->endpoint_count == 1)
            doorbell_sleep(&thread->report.endpoint->transport.mailbox->doorbell,
                           thread->endpoints->armed);
        else
            pause_between_polls(BLOCKED_THRESHOLD_NS);
        halt_if_deadlocked();
        claimed = claim_deadlock_check();
    } while (!claimed && !thread->report.mismatch_check_count && !is_notified(thread));
    call_resume(call);
    return claimed;
}

void sleep_as_blocked_thread(const struct armed_endpoint *endpoints, int count,
                             describe_wait_fn *describe, void *argument)
{
    struct blocked_thread thread = {.thread_id = gettid(),
                                    .endpoints = endpoints,
                                    .endpoint_count = count,
                                    .report.endpoint = endpoints->endpoint};
    /* A thread that changed the state behind `argument` has also notified the doorbell. */
    if (is_notified(&thread))
        return;
    bool locked = process_lock();
    register_blocked_thread(&thread, "", describe, argument);
    for (bool claimed = claim_deadlock_check(); !is_notified(&thread);
         claimed = sleep_without_locks(&thread)) {
        if (run_mismatch_checks(&thread.report)) {
            endpoint_wake(endpoints->endpoint->transport.id);
            break;
        }
        if (claimed) {
            get_own_blocked_state()->blocked_sequence = compute_blocked_sequence();
            check_deadlock(&detector);
        }
    }
    halt_if_deadlocked();
    unregister_blocked_thread(&thread);
    publish_wait_reports();
    for (int i = 0; i < count; i++)
        if (endpoints[i].endpoint != &main_endpoint)
            job_get_endpoint(endpoints[i].endpoint->transport.id)->blocked_sequence = 0;
    process_unlock(locked);
}

void publish_polling_state(struct endpoint *endpoint, describe_wait_fn *describe, void *argument)
{
    struct blocked_thread thread = {.report.endpoint = endpoint};
    if (get_time_ns() - get_own_blocked_state()->heartbeat_ns < BLOCKED_THRESHOLD_NS / 2)
        return;
    bool locked = process_lock();
    register_blocked_thread(&thread, "polling with ", describe, argument);
    unregister_blocked_thread(&thread);
    process_unlock(locked);
}

void publish_finalized_state(void)
{
    get_own_blocked_state()->text[0] = '\0';
    get_own_blocked_state()->finalized = true;
}
