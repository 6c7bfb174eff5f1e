#include "tools/loader/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "tools/loader/freestanding.h"

char **process_arguments, **process_environment;

__attribute__((constructor)) static void save_process_vectors(int, char **argv, char **envp)
{
    process_arguments = argv;
    process_environment = envp;
}

const char *get_variable(const char *name)
{
    size_t length = strlen(name);
    for (char **entry = process_environment; *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return "";
}

bool get_executable_path(char path[static PATH_MAX])
{
    long length =
        SYSCALL(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return length > 0;
}

bool run_program(const char *const *arguments)
{
    long pid = SYSCALL(SYS_clone, SIGCHLD);
    if (pid == 0) {
        SYSCALL(SYS_execve, (long)arguments[0], (long)arguments, (long)process_environment);
        SYSCALL(SYS_exit_group, 1);
    }
    int wait_status = 0;
    while (pid > 0 && SYSCALL(SYS_wait4, pid, (long)&wait_status) == -EINTR) {
    }
    return wait_status == 0;
}
