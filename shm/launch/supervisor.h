/* The process manager of mpiexec and mini_mpi_run: forks a job's ranks and monitors them. */
#pragma once

#include <signal.h>

#include "shm/job/control_block.h"
#include "shm/launch/output.h"
#include "shm/topology/placement.h"

/* The shell's exit statuses for these errors. */
enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

struct job_config {
    int rank_count;
    const int *app_indices; /* by rank, or null if all run one program */
    bool oversubscribed;
    const struct topology *topology;
    const struct cpu_binding *bindings; /* by rank, or null if all are unbound */
    int stdin_rank;                     /* the rank that inherits stdin, or -1 */
    struct output_config output;
    sigset_t extra_signals;   /* forwarded to the ranks, besides the default ones */
    bool continue_on_failure; /* a rank that exits or is killed does not end the others */
    int *wait_statuses;       /* if set, receives each rank's status from waitpid */
    bool suppress_report;     /* return job_result.report without printing it */
    /* Runs in each forked process, after job_assign, and does not return. */
    void (*run_rank)(int rank);
    /* If set, polled for each rank that has not joined. A returned error message ends the job. */
    const char *(*validate_rank)(int rank, pid_t pid);
};

enum termination_reason {
    JOB_SUCCEEDED,
    JOB_LAUNCHER_FAILED, /* the job could not start, or its output could not be written */
    JOB_EXITED,          /* a rank exited with a status other than 0, or without leaving the job */
    JOB_ABORTED,         /* job_abort or job_fail */
    JOB_KILLED,          /* a rank was killed by a signal */
    JOB_TIMED_OUT,       /* settings.timeout */
    JOB_DEADLOCKED,
};

/* The job's first failure. */
struct job_result {
    enum termination_reason reason;
    int status;
    int rank;         /* the rank that failed, or -1 */
    int signal;       /* for JOB_KILLED */
    bool interrupted; /* the supervisor received `signal` too */
    int64_t seed;     /* of --shuffle, or 0 */
    char report[REPORT_BYTES];
};

/*
 * Runs the job to completion. The calling process must be single-threaded; this changes its signal
 * mask, reaps its children and raises its RLIMIT_NOFILE.
 */
const struct job_result *supervise_job(const struct job_config *config);
