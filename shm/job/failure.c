/* Aborting a job. The first rank to fail publishes its report for the supervisor to print. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "shm/base/flush.h"
#include "shm/job/rank_process.h"
#include "shm/trace/file.h"

void job_fail(int status, const char *format, ...)
{
    char report[REPORT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(report, sizeof report, format, arguments);
    va_end(arguments);
    flush_before_abort();

    struct job_control_block *control = rank_process.control;
    if (!control || !control->supervisor_pid) {
        print_before_abort(report);
        finish_trace_writer();
    } else if (!atomic_exchange(&control->failure_claimed, true)) {
        control->failed_rank = rank_process.rank;
        control->failed_status = normalize_exit_status(status);
        memcpy(control->report, report, strlen(report) + 1);
        control->failure_published = true;
        /* If this process is not the supervisor's child, its exit raises no SIGCHLD there. */
        if (rank_process.in_supervisor_namespace)
            kill(control->supervisor_pid, SIGCHLD);
    }
    _exit(normalize_exit_status(status));
}

void job_abort(int status)
{
    if (!rank_process.control)
        job_fail(status, "the program aborted with status %d", status);
    job_fail(status, "rank %d aborted the job with status %d", rank_process.rank, status);
}

/* Ranks tend to exhaust a resource together; job_fail reports only the first `message`. */
void job_report_fatal_error(const char *message)
{
    if (job_is_rank_process())
        job_fail(1, "rank %d: %s", rank_process.rank, message);
}
