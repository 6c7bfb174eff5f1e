#include "tools/mini-mpi/simulate/isolation.h"

#include <err.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/common/tool.h"
#include "tools/mini-mpi/simulate/exit_status.h"

enum { CPU_LIMIT_US = 500000 };

enum phase { PHASE_TOOL, PHASE_LOADING, PHASE_BUILDING, PHASE_RETURNED };

/* In shared memory. The child writes it; the parent reads it after waitpid. */
static struct child_state {
    enum phase phase;
    int rank, rank_count, root;
    char origin[PATH_MAX];
    char temporary_directory[PATH_MAX];
} *child_state;

/* On expiry, SIGVTALRM terminates the process. 0 disarms the timer. */
static void set_cpu_timer(int microseconds)
{
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = microseconds}, nullptr);
}

void enter_plugin(const char *origin, const struct collective *call)
{
    snprintf(child_state->origin, PATH_MAX, "%s", origin);
    child_state->phase = call ? PHASE_BUILDING : PHASE_LOADING;
    if (call) {
        child_state->rank = call->rank;
        child_state->rank_count = call->rank_count;
        child_state->root = call->root;
    }
    set_cpu_timer(CPU_LIMIT_US);
}

void leave_plugin(void)
{
    set_cpu_timer(0);
    child_state->phase = PHASE_TOOL;
}

const char *create_temporary_directory(void)
{
    const char *parent = getenv("TMPDIR");
    char *path = format_text("%s/mini-mpi.XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(path))
        err(STATUS_FAILURE, "cannot create %s", path);
    snprintf(child_state->temporary_directory, PATH_MAX, "%s", path);
    return path;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

void remove_temporary_directory(void)
{
    if (*child_state->temporary_directory)
        nftw(child_state->temporary_directory, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    *child_state->temporary_directory = '\0';
}

[[noreturn]] static void run_child(int (*function)(void *), void *argument, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(STATUS_FAILURE);
    int status = function(argument);
    fflush(nullptr);
    child_state->phase = PHASE_RETURNED;
    /* Not exit: a plug-in's destructors and exit handlers could replace the status. */
    _exit(status);
}

static void report_plugin_failure(int wait_status)
{
    const char *failure =
        WIFEXITED(wait_status) ? format_text("exits (status %d)", WEXITSTATUS(wait_status))
        : WTERMSIG(wait_status) == SIGVTALRM
            ? format_text("exceeds its CPU time limit (%d ms; infinite loop?)", CPU_LIMIT_US / 1000)
            : format_text("crashes (%s)", strsignal(WTERMSIG(wait_status)));
    if (child_state->phase == PHASE_LOADING)
        warnx("%s: the plug-in %s while it is loaded", child_state->origin, failure);
    else
        warnx("%s: the schedule %s at rank %d of %d, root %d", child_state->origin, failure,
              child_state->rank, child_state->rank_count, child_state->root);
}

static int get_exit_status(int wait_status)
{
    if (child_state->phase == PHASE_LOADING || child_state->phase == PHASE_BUILDING) {
        report_plugin_failure(wait_status);
        return STATUS_FAILURE;
    }
    if (WIFSIGNALED(wait_status)) {
        if (WTERMSIG(wait_status) != SIGPIPE)
            warnx("the command was killed by signal %d (%s)", WTERMSIG(wait_status),
                  strsignal(WTERMSIG(wait_status)));
        return 128 + WTERMSIG(wait_status);
    }
    if (child_state->phase == PHASE_RETURNED || WEXITSTATUS(wait_status) != 0)
        return WEXITSTATUS(wait_status);
    warnx("a plug-in exited with status 0 before the command finished");
    return STATUS_FAILURE;
}

int run_in_child_process(int (*function)(void *), void *argument)
{
    child_state = mmap(nullptr, sizeof *child_state, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (child_state == MAP_FAILED)
        err(STATUS_FAILURE, "cannot map %zu bytes of shared memory", sizeof *child_state);
    /* waitpid returns no status if SIGCHLD was inherited as ignored. */
    signal(SIGCHLD, SIG_DFL);
    fflush(nullptr);
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        run_child(function, argument, parent);
    int wait_status;
    if (child < 0 || waitpid(child, &wait_status, 0) < 0)
        err(STATUS_FAILURE, "cannot run the command in a child process");
    remove_temporary_directory();
    int status = get_exit_status(wait_status);
    munmap(child_state, sizeof *child_state);
    return status;
}
