/* Runs once before any rank starts, so that an error is reported once rather than per rank. */
#include "tools/mpiexec/program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm/job/settings.h"
#include "shm/launch/supervisor.h"
#include "tools/loader/loader.h"
#include "tools/mpiexec/linkage.h"

/* A program that `env`, `gdb --args` or `valgrind` starts is among the first arguments. */
enum { MAX_ARGUMENTS_EXAMINED = 16 };

#define NO_SINGLETON_COMPONENT "^singleton"
/* Enough for jemalloc even under valgrind, where tools/loader/static_tls.h cannot add more. */
#define STATIC_TLS_TUNABLE "glibc.rtld.optional_static_tls=0x800"

static bool is_executable_file(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    errno = EISDIR;
    return S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static const char *get_app_variable(const struct app_context *app, const char *name)
{
    size_t length = strlen(name);
    for (int i = app->environment.count - 1; i >= 0; i--) {
        const char *entry = app->environment.items[i];
        if (strcmp(entry, name) == 0)
            return ""; /* an entry without "=" unsets the variable */
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    }
    return getenv(name) ? getenv(name) : "";
}

/* Tries a relative `path` in app->directory, then in mpiexec's working directory. */
static const char *resolve_executable_path(const struct app_context *app, const char *path)
{
    if (path[0] == '/' || !app->directory)
        return is_executable_file(path) ? path : nullptr;
    if (is_executable_file(format_text("%s/%s", app->directory, path)))
        return path;
    const char *working_directory = is_executable_file(path) ? getcwd(nullptr, 0) : nullptr;
    return working_directory ? format_text("%s/%s", working_directory, path) : nullptr;
}

/* Searches PATH as the shell does, and then the working directory, as Open MPI does. */
static const char *find_executable(const struct app_context *app, const char *name)
{
    if (strchr(name, '/'))
        return resolve_executable_path(app, name);
    const char *path = get_app_variable(app, "PATH");
    char *directories = format_text("%s:%s:.", app->search_path ? app->search_path : "",
                                    *path ? path : "/usr/bin:/bin");
    for (const char *directory, *found; (directory = strsep(&directories, ":"));)
        if (*directory &&
            (found = resolve_executable_path(app, format_text("%s/%s", directory, name))))
            return found;
    return nullptr;
}

/* Converts a result of find_executable to a path that mpiexec itself can open. */
static const char *get_launcher_path(const struct app_context *app, const char *path)
{
    return path[0] != '/' && app->directory ? format_text("%s/%s", app->directory, path) : path;
}

static void prepend_to_variable(struct app_context *app, const char *name, const char *item)
{
    const char *others = get_app_variable(app, name);
    string_vector_append(&app->environment,
                         format_text("%s=%s%s%s", name, item, *others ? ":" : "", others));
}

/* For a variable whose items end at `separators`, a path that has one goes through /proc/PID/fd. */
static const char *get_list_item(const char *path, const char *separators)
{
    if (!strpbrk(path, separators))
        return path;
    return format_text("/proc/%d/fd/%d", getpid(), open(path, O_RDONLY | O_CLOEXEC));
}

static void preload_shared_heap(struct app_context *app)
{
    const char *library = format_text("%s/lib/libmini_mpi_heap.so", get_install_prefix());
    prepend_to_variable(app, "LD_PRELOAD", get_list_item(library, " :"));
    /* AddressSanitizer aborts unless it is loaded first, although `library` forwards to it. */
    prepend_to_variable(app, "ASAN_OPTIONS", "verify_asan_link_order=0");
}

/* Returns `list` without the items that contain `pattern`. */
static const char *remove_list_items(const char *list, const char *separator, const char *pattern)
{
    const char *result = "";
    char *rest = format_text("%s", list);
    for (const char *item; (item = strsep(&rest, separator));)
        if (*item && !strstr(item, pattern))
            result = format_text("%s%s%s", result, *result ? separator : "", item);
    return result;
}

/* Removes what prepare_program set in the mpiexec whose rank started this one. */
static void remove_inherited_redirection(void)
{
    static const struct {
        const char *name, *separator, *pattern;
    } variables[] = {{"LD_AUDIT", ":", AUDIT_MODULE},
                     {"VALGRIND_OPTS", " ", VALGRIND_SUPPRESSIONS},
                     {"GLIBC_TUNABLES", ":", STATIC_TLS_TUNABLE},
                     {"PMI_FD", " ", INVALID_PMI_FD},
                     {"OMPI_MCA_ess", " ", NO_SINGLETON_COMPONENT}};
    for (int i = 0; i < LENGTH(variables); i++) {
        const char *list = getenv(variables[i].name);
        if (!list || !strstr(list, variables[i].pattern))
            continue;
        list = remove_list_items(list, variables[i].separator, variables[i].pattern);
        if (*list)
            set_environment_variable(variables[i].name, list);
        else
            unsetenv(variables[i].name);
    }
}

static void enable_redirection(struct app_context *app)
{
    const char *directory = format_text("%s/" PRIVATE_LIBRARY_DIRECTORY, get_install_prefix());
    prepend_to_variable(app, "LD_AUDIT",
                        format_text("%s" AUDIT_MODULE, get_list_item(directory, ":")));
    string_vector_append(&app->environment,
                         format_text("VALGRIND_OPTS=--suppressions=%s" VALGRIND_SUPPRESSIONS " %s",
                                     get_list_item(directory, " \t\n"),
                                     get_app_variable(app, "VALGRIND_OPTS")));
    prepend_to_variable(app, "GLIBC_TUNABLES", STATIC_TLS_TUNABLE);
    /* Inherited from srun or an outer launcher, these would disable the audit module. */
    unsetenv("PMI_FD");
    unsetenv("PMIX_NAMESPACE");
}

/*
 * A static MPI in a stripped executable has no symbols to recognize it by. With these values,
 * MPICH and Open MPI 4 fail in MPI_Init, and Open MPI 5 warns. Their own launchers override them.
 */
static void forbid_foreign_singletons(struct app_context *app)
{
    string_vector_append(&app->environment, "PMI_FD=" INVALID_PMI_FD);
    string_vector_append(&app->environment, "OMPI_MCA_ess=" NO_SINGLETON_COMPONENT);
}

/* Reports the cases that the audit module cannot see. Words are split for `sh -c`. */
static void check_command(const struct app_context *app)
{
    bool clears_environment = false;
    const char *previous = "";
    for (int i = 0; i < min(app->arguments.count, MAX_ARGUMENTS_EXAMINED); i++) {
        char *rest = format_text("%s", app->arguments.items[i]);
        for (const char *word; (word = strsep(&rest, i ? " \t\n;&|" : "")); previous = word) {
            clears_environment |= strcmp(basename(previous), "env") == 0 &&
                                  (strcmp(word, "-i") == 0 || strcmp(word, "-") == 0 ||
                                   strcmp(word, "--ignore-environment") == 0);
            const char *path = i == 0 ? app->program : resolve_executable_path(app, word);
            if (!path)
                continue;
            path = get_launcher_path(app, path);
            if (has_static_foreign_mpi(path))
                exit_with_error(STATUS_CANNOT_RUN, FOREIGN_MPI_ERROR_FORMAT, word);
            if (clears_environment && needs_redirection(path))
                exit_with_error(STATUS_CANNOT_RUN,
                                "`env -i` removes LD_AUDIT and the MINI_MPI_ variables, so each "
                                "process of %s would be a job of one rank",
                                word);
        }
    }
}

void prepare_program(struct app_context *app, int rank_count)
{
    const char *name = app->arguments.items[0];
    app->program = find_executable(app, name);
    if (!app->program)
        exit_with_error(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN, "cannot run %s: %s",
                        name, strerror(errno));
    if (settings.shared_heap)
        preload_shared_heap(app);
    remove_inherited_redirection();
    if (settings.allow_foreign_mpi) {
        /* Unsets the variable, with which MPICH refuses to start as a singleton. */
        string_vector_append(&app->environment, "PMIX_RANK");
        return;
    }
    if (is_linked_to_installed_library(get_launcher_path(app, app->program),
                                       get_app_variable(app, "LD_LIBRARY_PATH")))
        return;
    enable_redirection(app);
    if (rank_count > 1) {
        check_command(app);
        forbid_foreign_singletons(app);
    }
}
