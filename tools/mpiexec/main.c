/* mpiexec: turns a command line into a job_config for the supervisor. Each rank execs its app. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "colls/schedule/catalogue.h"
#include "shm/job/settings.h"
#include "shm/launch/explore.h"
#include "shm/launch/openmp.h"
#include "shm/launch/supervisor.h"
#include "tools/mpiexec/cpu_lists.h"
#include "tools/mpiexec/environment.h"
#include "tools/mpiexec/linkage.h"
#include "tools/mpiexec/output_format.h"
#include "tools/mpiexec/program.h"
#include "tools/mpiexec/stdin_broadcast.h"

static struct job_config config;
static double usable_cpu_count;

/* Runs app->program, through --xterm and --exec-agent if given. Returns the file that failed. */
static const char *exec_program(const struct app_context *app, int rank)
{
    struct string_vector words = {};
    if (cpuset_contains(&command.xterm_ranks, rank)) {
        char *xterm[] = {"xterm", "-T", format_text("rank %d", rank),
                         command.xterm_holds ? "-hold" : "+hold", "-e"};
        for (int i = 0; i < LENGTH(xterm); i++)
            string_vector_append(&words, xterm[i]);
    }
    for (char *rest = command.exec_agent, *word; (word = strsep(&rest, " "));)
        if (*word)
            string_vector_append(&words, word);
    if (words.count == 0) {
        if (command.index_argv_by_rank)
            app->arguments.items[0] = format_text("%s-%d", app->arguments.items[0], rank);
        execvp(app->program, app->arguments.items);
        return app->program;
    }
    for (int i = 0; i < app->arguments.count; i++)
        string_vector_append(&words, i == 0 ? app->program : app->arguments.items[i]);
    execvp(words.items[0], words.items);
    return words.items[0];
}

static void exec_rank(int rank)
{
    const struct app_context *app = &command.apps[config.app_indices[rank]];
    export_rank_variables(app, rank, config.rank_count);
    if (command.stdin_rank == STDIN_ALL)
        stdin_broadcast_attach(rank);
    openmp_set_default_thread_count(count_rank_threads(config.topology, config.bindings,
                                                       config.rank_count, rank, usable_cpu_count));
    job_export();
    if (app->directory && chdir(app->directory) != 0)
        job_fail(STATUS_CANNOT_RUN, "cannot run in %s: %s", app->directory, strerror(errno));
    if (command.print_pids)
        fprintf(stderr, "rank %d: process %d, %s\n", rank, getpid(), app->program);
    if (command.stop_on_exec)
        raise(SIGSTOP);
    const char *failed_file = exec_program(app, rank);
    job_fail(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN, "cannot run %s: %s%s",
             failed_file, strerror(errno),
             errno == ENOENT && failed_file == app->program
                 ? " (its interpreter or loader is missing)"
                 : get_ulimit_hint(errno));
}

/* Ranks may start in another directory, or change directory before they load a plug-in. */
static void make_plugin_paths_absolute(void)
{
    const char *list = "";
    for (int kind = 0; kind < COLLECTIVE_KIND_COUNT; kind++) {
        const struct algorithm *algorithm = selected_algorithms[kind];
        const char *path = algorithm ? algorithm_get_path(algorithm) : nullptr;
        if (path && strchr(path, ','))
            return; /* "," separates the entries of MINI_MPI_ALGO */
        if (algorithm)
            list = format_text("%s,%s=%s", list, collective_get_name(kind),
                               path ? path : algorithm->name);
    }
    if (strchr(list, '/'))
        set_environment_variable("MINI_MPI_ALGO", list + 1);
}

static void load_settings(void)
{
    /* With a single app, -env is equivalent to -genv. */
    for (int i = 0; command.app_count == 1 && i < command.apps->environment.count; i++)
        putenv(command.apps->environment.items[i]);
    char error_message[ERROR_MESSAGE_BYTES];
    if (!settings_load(error_message) ||
        !algorithms_select(settings.algo, error_message, sizeof error_message))
        exit_with_error(STATUS_USAGE, "%s", error_message);
    make_plugin_paths_absolute();
    const char *mpich_timeout = getenv("MPIEXEC_TIMEOUT");
    const struct setting timeout = {.kind = SETTING_SECONDS, .field = &settings.timeout};
    if (mpich_timeout && *mpich_timeout && !getenv("MINI_MPI_TIMEOUT") &&
        strcmp(mpich_timeout, "-1") != 0 &&
        !setting_parse(&timeout, "MPIEXEC_TIMEOUT", mpich_timeout, error_message))
        exit_with_error(STATUS_USAGE, "%s", error_message);
}

static void resolve_directory(struct app_context *app)
{
    const char *requested = app->directory ? app->directory : command.directory;
    if (!requested)
        return;
    app->directory = realpath(requested, nullptr);
    if (!app->directory || access(format_text("%s/.", app->directory), X_OK) != 0)
        exit_with_error(STATUS_USAGE, "cannot run in %s: %s", requested, strerror(errno));
    string_vector_append(&app->environment, format_text("PWD=%s", app->directory));
}

static int count_slots(const struct topology *topology, double cpu_count)
{
    enum topology_level level = command.placement.threads_are_cores ? LEVEL_THREAD : LEVEL_CORE;
    return (int)max(min(topology_count_groups(topology, level), (int)cpu_count), 1);
}

static int get_app_rank_count(const struct app_context *app, const struct topology *topology,
                              double cpu_count)
{
    if (app->rank_count)
        return app->rank_count;
    if (command.ranks_per_group)
        return command.ranks_per_group *
               (command.group_level == LEVEL_COUNT
                    ? 1
                    : topology_count_groups(topology, command.group_level));
    if (command.cpusets_give_rank_count && command.app_count == 1)
        return command.placement.cpuset_count;
    if (app->host_slots)
        return app->host_slots;
    if (command.app_count > 1)
        return 1;
    return (int)max(count_slots(topology, cpu_count) / max(command.placement.cores_per_rank, 1), 1);
}

static void assign_ranks(const struct topology *topology, double cpu_count)
{
    static int app_indices[JOB_MAX_RANKS];
    for (int index = 0; index < command.app_count; index++) {
        int rank_count = get_app_rank_count(&command.apps[index], topology, cpu_count);
        if (rank_count > JOB_MAX_RANKS - config.rank_count)
            exit_with_error(STATUS_USAGE, "a job can have at most %d ranks", JOB_MAX_RANKS);
        while (rank_count-- > 0)
            app_indices[config.rank_count++] = index;
    }
    config.app_indices = app_indices;
}

static void validate_rank_count(const struct topology *topology)
{
    if (command.stdin_rank >= config.rank_count)
        exit_with_error(STATUS_USAGE, "--stdin names rank %d, but the last is %d",
                        command.stdin_rank, config.rank_count - 1);
    if (command.output_rank >= config.rank_count)
        exit_with_error(STATUS_USAGE, "-output-from names rank %d, but the last is %d",
                        command.output_rank, config.rank_count - 1);
    if (command.cpusets_give_rank_count && config.rank_count > command.placement.cpuset_count)
        exit_with_error(STATUS_USAGE, "%s gives no CPUs for rank %d of %d",
                        command.rank_file ? command.rank_file : "the ordered CPU list",
                        command.placement.cpuset_count, config.rank_count);
    if (!command.forbid_oversubscription)
        return;
    int slot_count = 0;
    for (int i = 0; i < command.app_count; i++)
        slot_count += command.apps[i].host_slots;
    slot_count = slot_count ? slot_count : count_slots(topology, usable_cpu_count);
    if (config.rank_count > slot_count)
        exit_with_error(STATUS_USAGE, "--nooversubscribe forbids %d ranks on %d slots",
                        config.rank_count, slot_count);
}

static void print_exit_statuses(void)
{
    for (int rank = 0; rank < config.rank_count; rank++) {
        int status = config.wait_statuses[rank];
        fprintf(stderr, "rank %d: exit status %d\n", rank,
                WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    }
}

static void print_replay_command(const char *mpiexec, bool explore_is_inherited)
{
    fprintf(stderr, "mini_mpi: seed %" PRId64 " failed. To replay it:\n  ", settings.shuffle);
    print_shell_quoted(stderr, mpiexec);
    fprintf(stderr, "%s --shuffle %" PRId64, explore_is_inherited ? " --explore 0" : "",
            settings.shuffle);
    for (int i = 0; i < command.replay_arguments.count; i++) {
        fputc(' ', stderr);
        print_shell_quoted(stderr, command.replay_arguments.items[i]);
    }
    fputc('\n', stderr);
}

int main(int, char **argv)
{
    bool explore_is_inherited = getenv("MINI_MPI_EXPLORE");
    parse_command_line(argv);
    load_settings();
    apply_cpu_lists();
    struct topology topology = topology_discover();
    usable_cpu_count = count_usable_cpus();
    assign_ranks(&topology, usable_cpu_count);
    validate_rank_count(&topology);
    for (struct app_context *app = command.apps; app < command.apps + command.app_count; app++) {
        resolve_directory(app);
        prepare_program(app, config.rank_count);
    }

    config.oversubscribed =
        config.rank_count > usable_cpu_count || do_cpusets_oversubscribe(config.rank_count);
    if (config.oversubscribed)
        command.placement.bind = BIND_NONE;
    config.topology = &topology;
    config.bindings = compute_bindings(&topology, config.rank_count, command.placement);
    if (settings.report_bindings || command.do_not_launch)
        print_bindings(stderr, &topology, config.bindings, config.rank_count,
                       config.oversubscribed);
    if (command.do_not_launch)
        return 0;
    config.stdin_rank = (int)max(command.stdin_rank, STDIN_NONE);
    config.output = make_output_config(config.rank_count);
    config.extra_signals = command.extra_signals;
    config.continue_on_failure = command.continue_on_failure;
    if (command.print_exit_statuses)
        config.wait_statuses = allocate(config.rank_count, sizeof(int));
    config.run_rank = exec_rank;
    if (config.rank_count > 1 && !settings.allow_foreign_mpi)
        config.validate_rank = check_foreign_mpi;
    export_job_variables(config.rank_count);

    int64_t last_seed = max(settings.shuffle, 1) + settings.explore - 1;
    if (settings.explore)
        explore_seeds();
    if (command.stdin_rank == STDIN_ALL)
        stdin_broadcast_start(config.rank_count);
    const struct job_result *result = supervise_job(&config);
    if (config.wait_statuses && result->reason != JOB_LAUNCHER_FAILED)
        print_exit_statuses();
    if (settings.explore && result->status && !result->interrupted &&
        result->reason != JOB_LAUNCHER_FAILED)
        print_replay_command(*argv, explore_is_inherited);
    else if (settings.explore && !result->status && settings.shuffle == last_seed)
        fprintf(stderr, "mini_mpi: none of %" PRId64 " runs failed\n", settings.explore);
    /* A shell interrupts its script or loop only if the command itself is killed by SIGINT. */
    if (result->interrupted && result->signal == SIGINT) {
        sigset_t interrupt;
        sigemptyset(&interrupt);
        sigaddset(&interrupt, SIGINT);
        raise(SIGINT);
        sigprocmask(SIG_UNBLOCK, &interrupt, nullptr);
    }
    return result->status;
}
