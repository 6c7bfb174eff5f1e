/* A rank's side of a job: joining, leaving and aborting it, as the supervisor expects. */
#pragma once

#include <sys/types.h>

#include "shm/base/base.h"

enum { JOB_MAX_RANKS = 4096, JOB_MAX_ENDPOINTS = 4096 };

struct job_member {
    int rank, rank_count;
    int app_index;                         /* the program's index on mpiexec's command line */
    struct yield_throttle *yield_throttle; /* for wait_policy_init */
    bool oversubscribed; /* more ranks than the affinity mask or cgroup quota allows */
};

/*
 * Claims the slot that a supervisor prepared for this process, or else creates a singleton job.
 * Attaches `arena` and loads `settings`. Any failure is fatal.
 */
struct job_member job_join(void);

/* After job_leave the process may exit without ending the job. job_resume reverses job_leave. */
void job_leave(void);
void job_resume(void);

/* Flushes stdio and terminates the whole job with `status`. May be called before job_join. */
[[noreturn]] void job_abort(int status);

/* job_abort with a report for mpiexec or mini_mpi_run_with. Only the job's first report is kept. */
[[noreturn]] void job_fail(int status, const char *format, ...) PRINTF_LIKE(2);

/* Returns true once per job for each `topic` below 32, so that only one rank prints a warning. */
bool job_claim_warning(int topic);

/* Whether this process, or one that it was forked from, has called job_join. */
bool job_is_joined(void);

/* False in a child of fork. */
bool job_is_rank_process(void);

/*
 * Returns the PID that joined as `rank`; valid once the caller has received data from `rank`.
 * Returns 0 unless both processes are in the supervisor's PID namespace, since the PID could
 * otherwise name another process.
 */
pid_t job_get_pid(int rank);

/* Whether the process that joined as `rank` is known to have exited. */
bool job_has_rank_exited(int rank);

/* A rank's NUMA node and L3 cache ids. An id is -1 if the rank is unbound or spans several. */
struct locality {
    int node;
    int l3;
};

/* The supervisor sets localities before any rank starts, so all ranks read the same values. */
struct locality job_get_locality(int rank);

struct arena;

/* Returns the trace log of `rank`, or null unless the job is traced. */
struct trace_log *trace_get_log(const struct arena *view, int rank);

/*
 * The space for an endpoint's mailbox, which starts with its doorbell. The mailbox of a rank's
 * first endpoint is in the process header.
 */
enum { MAILBOX_RESERVED_BYTES = 512 };

/* An endpoint other than a process's first. The ids of such endpoints follow the ranks. */
struct job_endpoint {
    uint64_t mailbox_ref;              /* the arena_ref of its mailbox */
    int local_index;                   /* among the endpoints of its process */
    _Atomic uint32_t blocked_sequence; /* see deadlock.h; 0 unless a thread is blocked on it */
};

/* Returns the new endpoint's id, or -1 if the job has JOB_MAX_ENDPOINTS already. */
int job_add_endpoint(int local_index);

/* Valid in any process that has received `id` from the endpoint's creator. */
struct job_endpoint *job_get_endpoint(int id);
int job_get_endpoint_rank(int id);
