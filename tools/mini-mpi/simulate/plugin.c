#include "tools/mini-mpi/simulate/plugin.h"

#include <err.h>
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/common/tool.h"
#include "tools/mini-mpi/simulate/exit_status.h"
#include "tools/mini-mpi/simulate/isolation.h"

static struct plugin {
    const struct algorithm *algorithm;
    const char *path;
    struct plugin *next;
} *plugins;

const char *get_algorithm_origin(const struct algorithm *algorithm)
{
    for (const struct plugin *plugin = plugins; plugin; plugin = plugin->next)
        if (plugin->algorithm == algorithm)
            return plugin->path;
    return algorithm->name;
}

/* `library` equals `path`, or was compiled from `path`. */
static const struct algorithm *load_library(const char *library, const char *path,
                                            char error_message[ERROR_MESSAGE_BYTES])
{
    enter_plugin(path, nullptr);
    const struct algorithm *algorithm = algorithm_load(library, error_message, ERROR_MESSAGE_BYTES);
    leave_plugin();
    struct plugin *plugin = allocate(1, sizeof *plugin);
    *plugin = (struct plugin){algorithm, path, plugins};
    plugins = plugin;
    return algorithm;
}

static bool compile_plugin(const char *source, const char *library)
{
    const char *arguments[] = {format_text("%s/bin/mpicc", get_install_prefix()),
                               "-shared",
                               "-fPIC",
                               "-O1",
                               "-g",
                               "-Wall",
                               source[0] == '/' ? source : format_text("./%s", source),
                               "-o",
                               library,
                               nullptr};
    pid_t compiler;
    int status;
    errno = posix_spawn(&compiler, arguments[0], nullptr, nullptr, (char **)arguments, environ);
    if (errno || waitpid(compiler, &status, 0) < 0) {
        warn("cannot run %s", arguments[0]);
        return false;
    }
    return status == 0;
}

static const struct algorithm *load_source(const char *source,
                                           char error_message[ERROR_MESSAGE_BYTES])
{
    if (access(source, R_OK) != 0)
        err(STATUS_USAGE, "cannot open %s", source);
    char *library = format_text("%s/plugin.so", create_temporary_directory());
    snprintf(error_message, ERROR_MESSAGE_BYTES, "%s does not compile", source);
    const struct algorithm *algorithm =
        compile_plugin(source, library) ? load_library(library, source, error_message) : nullptr;
    remove_temporary_directory();
    return algorithm;
}

const struct algorithm *load_plugin(const char *path, char error_message[ERROR_MESSAGE_BYTES])
{
    const char *extension = strrchr(path, '.');
    return extension && strcmp(extension, ".c") == 0 ? load_source(path, error_message)
                                                     : load_library(path, path, error_message);
}
