#include "shm/job/singleton.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "shm/job/control_block.h"
#include "shm/job/liveness.h"
#include "shm/job/settings.h"

static void check_foreign_launcher(void)
{
    static const struct {
        const char *variable;
        long singleton_value; /* the variable's value in a job of one process */
    } launcher_variables[] = {
        {"OMPI_COMM_WORLD_SIZE", 1}, {"PMI_SIZE", 1},  {"MV2_COMM_WORLD_SIZE", 1},
        {"SLURM_STEP_NUM_TASKS", 1}, {"PMIX_RANK", 0}, {"PMI_ID", 0}};
    for (int i = 0; i < LENGTH(launcher_variables) && !settings.allow_foreign_launcher; i++) {
        const char *value = getenv(launcher_variables[i].variable);
        if (value && strtol(value, nullptr, 10) > launcher_variables[i].singleton_value)
            die("another MPI's launcher started this program (%s=%s), so each process would be a "
                "job of one rank. Start it with mini_mpi's mpiexec, or set "
                "MINI_MPI_ALLOW_FOREIGN_LAUNCHER=1 to run singletons",
                launcher_variables[i].variable, value);
    }
}

/*
 * Opens the arena of `supervisor`, or of any running supervisor if that is 0, from the descriptors
 * that the /proc `directory` lists.
 */
static bool find_arena(const char *directory, pid_t supervisor, struct arena *view)
{
    DIR *descriptors = opendir(directory);
    if (!descriptors)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(descriptors));) {
        char target[64] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) < 0 ||
            strcmp(target, "/memfd:" ARENA_FILE_NAME " (deleted)") != 0)
            continue;
        int fd = openat(dirfd(descriptors), entry->d_name, O_RDWR | O_CLOEXEC);
        if (fd < 0)
            continue;
        if (arena_open(view, fd) != 0) {
            close(fd);
            continue;
        }
        pid_t owner = liveness_get_lock_owner(view, SUPERVISOR_INDEX);
        found = supervisor ? owner == supervisor : owner >= 0;
        if (!found)
            arena_close(view);
    }
    closedir(descriptors);
    return found;
}

/* Returns 0 if `pid` has no visible parent. */
static pid_t get_parent_pid(pid_t pid)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    text[max(read(fd, text, sizeof text - 1), 0)] = '\0';
    close(fd);
    /* "pid (name) S ppid ...", where the name may hold any character. */
    const char *name_end = strrchr(text, ')');
    return name_end ? (pid_t)strtol(name_end + strlen(") S"), nullptr, 10) : 0;
}

static bool is_mpiexec(pid_t pid)
{
    char link[64], program[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    return readlink(link, program, sizeof program - 1) > 0 && strstr(basename(program), "mpiexec");
}

/* Opens the job of the nearest mpiexec ancestor. Returns the rank we descend from, or -1. */
static int find_ancestor_job(struct arena *view)
{
    for (pid_t child = getpid(), pid = getppid(); pid > 0; child = pid, pid = get_parent_pid(pid)) {
        char directory[64];
        snprintf(directory, sizeof directory, "/proc/%d/fd", pid);
        if (!is_mpiexec(pid) || !find_arena(directory, pid, view))
            continue;
        const struct job_control_block *control = view->control;
        for (int rank = 0; rank < view->process_count; rank++)
            if (control->slots[rank].child_pid == child)
                return rank;
        arena_close(view);
        break;
    }
    return -1;
}

/*
 * A PID namespace or a change of user hides the ancestors, and closefrom closes the inherited
 * descriptor, so this looks for both. The children of a joined rank do not inherit the descriptor.
 * Returns true if this process descends from a rank.
 */
static bool check_cleared_environment(void)
{
    struct arena view;
    int rank = find_ancestor_job(&view);
    if (rank < 0 && !find_arena("/proc/self/fd", 0, &view))
        return false;
    const struct job_control_block *control = view.control;
    bool started_by_rank =
        rank >= 0 && control->slots[rank].claimed && liveness_is_rank_running(&view, rank);
    if (!started_by_rank && view.process_count > 1)
        die("mpiexec started this program as one of %d ranks, but an intermediate command, such as "
            "`env -i`, removed " JOB_VARIABLE " from its environment. Preserve the MINI_MPI_ "
            "variables, or use `mpiexec -n 1` to run it as a job of its own",
            view.process_count);
    arena_close(&view);
    return rank >= 0;
}

void singleton_validate(void)
{
    /* mpiexec's other variables are present, so JOB_VARIABLE was unset deliberately. */
    if (getenv("MINI_MPI_SIZE"))
        return;
    /* Below a rank, PMI_SIZE and the like come from mpiexec. */
    if (!check_cleared_environment())
        check_foreign_launcher();
}
