/*
 * mini_mpi_run. The supervisor is a separate process between the caller and the ranks, so the
 * caller's signals, children, resource limits and environment are never modified.
 */
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "colls/schedule/catalogue.h"
#include "libmini_mpi/embed/rank.h"
#include "libmini_mpi/embed/result_log.h"
#include "shm/base/flush.h"
#include "shm/job/settings.h"
#include "shm/launch/explore.h"
#include "shm/launch/openmp.h"
#include "shm/launch/supervisor.h"

#define PUBLIC __attribute__((visibility("default")))

/* NOLINTBEGIN(readability-redundant-casting): gcc warns of comparing two enumerations. */
static_assert((int)MINI_MPI_BROKEN == JOB_LAUNCHER_FAILED && (int)MINI_MPI_EXITED == JOB_EXITED &&
                  (int)MINI_MPI_ABORTED == JOB_ABORTED && (int)MINI_MPI_KILLED == JOB_KILLED &&
                  (int)MINI_MPI_TIMED_OUT == JOB_TIMED_OUT &&
                  (int)MINI_MPI_DEADLOCKED == JOB_DEADLOCKED,
              "enum mini_mpi_ending must match enum termination_reason");
/* NOLINTEND(readability-redundant-casting) */

/* Present if the program uses OpenMP. A forked child would wait for the pool's missing threads. */
int omp_pause_resource_all(int kind) __attribute__((weak));
enum { OMP_PAUSE_SOFT = 1 };

struct launch_arguments {
    int rank_count;
    int (*rank_main)(void *);
    void *arg;
    struct mini_mpi_options options;
    bool suppress_report;
    int log_fd;
};

/* Set only in the supervisor's process, so that several threads may each run a job. */
static const struct launch_arguments *current_launch;

PRINTF_LIKE(3)
static void report_launch_error(struct job_result *job_result,
                                const struct launch_arguments *launch, const char *format, ...)
{
    *job_result = (struct job_result){.reason = JOB_LAUNCHER_FAILED, .status = 1, .rank = -1};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(job_result->report, sizeof job_result->report, format, arguments);
    va_end(arguments);
    if (!launch->suppress_report)
        fprintf(stderr, "mini_mpi: %s\n", job_result->report);
}

static void run_embedded_rank(int rank)
{
    embedded_rank_run(rank, current_launch->rank_main, current_launch->arg, current_launch->log_fd);
}

static void capture_output(int rank, int fd, const char *bytes, size_t length)
{
    if (!result_log_append(current_launch->log_fd,
                           fd == STDOUT_FILENO ? RECORD_STDOUT : RECORD_STDERR, rank, bytes,
                           length))
        die("cannot capture the job's output: %s%s", strerror(errno), get_ulimit_hint(errno));
}

/* As exec does. An inherited test framework's handler would run the next test inside a rank. */
static void reset_signal_handlers(void)
{
    for (int signal_number = 1; signal_number < NSIG; signal_number++) {
        struct sigaction action;
        if (sigaction(signal_number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN &&
            action.sa_handler != SIG_DFL)
            signal(signal_number, SIG_DFL);
    }
}

/* Exports `options` to the environment, from which every rank loads its settings. */
static bool apply_options(const struct mini_mpi_options *options,
                          char error_message[ERROR_MESSAGE_BYTES])
{
    if (options->algo)
        set_environment_variable("MINI_MPI_ALGO", options->algo);
    if (options->check)
        set_environment_variable("MINI_MPI_CHECK", "1");
    if (!settings_load(error_message) ||
        !algorithms_select(settings.algo, error_message, ERROR_MESSAGE_BYTES))
        return false;
    if (options->timeout != 0)
        settings.timeout = options->timeout;
    if (options->seed != 0)
        set_shuffle_seed(options->seed);
    if (options->explore != 0)
        settings.explore = options->explore;
    return true;
}

[[noreturn]] static void run_supervisor(const struct launch_arguments *launch, pid_t caller,
                                        const sigset_t *mask)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != caller)
        _exit(1);
    reset_signal_handlers();
    sigprocmask(SIG_SETMASK, mask, nullptr);
    /* Another of the caller's threads may have printed since the flush. */
    __fpurge(stdout);
    current_launch = launch;

    static struct job_result error_result;
    const struct job_result *job_result = &error_result;
    char error_message[ERROR_MESSAGE_BYTES];
    bool valid = apply_options(&launch->options, error_message);
    if (valid && settings.explore) {
        explore_seeds();
        if (ftruncate(launch->log_fd, 0) != 0)
            die("cannot truncate the result log of the previous run: %s", strerror(errno));
    }
    double cpu_count = count_usable_cpus();
    openmp_set_default_thread_count((int)max((int)cpu_count / max(launch->rank_count, 1), 1));
    if (valid)
        job_result = supervise_job(&(struct job_config){
            .rank_count = launch->rank_count,
            .oversubscribed = launch->rank_count > cpu_count,
            .output = {.tag = launch->options.tag_output ? TAG_RANK : TAG_NONE,
                       .quiet = launch->options.quiet,
                       .capture = launch->options.capture ? capture_output : nullptr},
            .suppress_report = launch->suppress_report,
            .run_rank = run_embedded_rank,
        });
    else
        report_launch_error(&error_result, launch, "%s", error_message);
    if (valid && settings.explore && job_result->status && !launch->suppress_report)
        fprintf(stderr, "mini_mpi: to replay this run, set MINI_MPI_SHUFFLE=%lld\n",
                (long long)settings.shuffle);
    result_log_append(launch->log_fd, RECORD_JOB_RESULT, -1, job_result,
                      offsetof(struct job_result, report) + strlen(job_result->report) + 1);
    _exit(job_result->status);
}

/* Returns false and sets errno if the supervisor cannot be forked. */
static bool fork_supervisor_and_wait(const struct launch_arguments *launch)
{
    if (omp_pause_resource_all)
        omp_pause_resource_all(OMP_PAUSE_SOFT);
    flush_streams();
    /* None of the caller's handlers may run in the child. */
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pid_t caller = getpid(), supervisor = fork();
    if (supervisor == 0)
        run_supervisor(launch, caller, &mask);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    /* If the caller reaps or ignores its children, waitpid fails once the supervisor has exited. */
    while (supervisor > 0 && waitpid(supervisor, nullptr, 0) < 0 && errno == EINTR) {
    }
    return supervisor > 0;
}

static void launch_job(struct launch_arguments *launch, struct mini_mpi_result *result,
                       struct job_result *job_result)
{
    struct mini_mpi_bytes record = {};
    if (!launch->rank_main)
        report_launch_error(job_result, launch, "mini_mpi_run: rank_main is NULL");
    else if (!(launch->options.timeout >= 0 && launch->options.timeout < 1e9))
        report_launch_error(job_result, launch,
                            "mini_mpi_run: the timeout is %g, but must be from 0 to a billion",
                            launch->options.timeout);
    else if (min(launch->options.seed, launch->options.explore) < 0 ||
             max(launch->options.seed, launch->options.explore) >= SETTING_NUMBER_END)
        report_launch_error(
            job_result, launch,
            "mini_mpi_run: seed is %ld and explore is %ld, but both must be whole numbers of up "
            "to 18 digits",
            launch->options.seed, launch->options.explore);
    else if (job_is_joined())
        report_launch_error(job_result, launch,
                            "mini_mpi_run: the calling process has already initialized MPI");
    else if ((launch->log_fd = result_log_create()) < 0 || !fork_supervisor_and_wait(launch))
        report_launch_error(job_result, launch, "cannot start a job: %s%s", strerror(errno),
                            get_ulimit_hint(errno));
    else if (result_log_read(launch->log_fd, result, &record), record.size == 0)
        report_launch_error(job_result, launch, "the job's supervisor ended without a result");
    else
        memcpy(job_result, record.bytes, min(record.size, sizeof *job_result - 1));
    free(record.bytes);
    if (launch->log_fd >= 0)
        close(launch->log_fd);
}

static void ensure_buffer_allocated(struct mini_mpi_bytes *buffer)
{
    if (!buffer->bytes)
        buffer->bytes = duplicate_string("");
}

PUBLIC int mini_mpi_run_with(int ranks, int (*rank_main)(void *), void *arg,
                             const struct mini_mpi_options *options, struct mini_mpi_result *result)
{
    struct launch_arguments launch = {
        .rank_count = ranks, .rank_main = rank_main, .arg = arg, .log_fd = -1};
    if (options)
        launch.options = *options;
    launch.suppress_report = result || launch.options.quiet;
    struct mini_mpi_result collected = {
        .ranks = result && ranks > 0 && ranks <= JOB_MAX_RANKS ? ranks : 0};
    collected.by_rank = allocate(collected.ranks, sizeof *collected.by_rank);
    struct job_result job_result = {};
    launch_job(&launch, &collected, &job_result);

    collected.status = job_result.status;
    collected.ending = (enum mini_mpi_ending)job_result.reason;
    collected.rank = job_result.rank;
    collected.seed = job_result.seed;
    collected.signal = job_result.signal;
    collected.report = duplicate_string(job_result.report);
    for (int rank = 0; rank < collected.ranks; rank++) {
        ensure_buffer_allocated(&collected.by_rank[rank].data);
        ensure_buffer_allocated(&collected.by_rank[rank].output);
        ensure_buffer_allocated(&collected.by_rank[rank].errors);
    }
    if (result)
        *result = collected;
    else
        mini_mpi_result_free(&collected);
    return job_result.status;
}

PUBLIC int mini_mpi_run(int ranks, int (*rank_main)(void *), void *arg)
{
    return mini_mpi_run_with(ranks, rank_main, arg, nullptr, nullptr);
}

PUBLIC void mini_mpi_result_free(struct mini_mpi_result *result)
{
    if (!result)
        return;
    for (int rank = 0; rank < result->ranks; rank++) {
        free(result->by_rank[rank].data.bytes);
        free(result->by_rank[rank].output.bytes);
        free(result->by_rank[rank].errors.bytes);
    }
    free(result->by_rank);
    free(result->report);
    *result = (struct mini_mpi_result){.rank = -1};
}
