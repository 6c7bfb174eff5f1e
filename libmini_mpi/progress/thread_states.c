#include "libmini_mpi/progress/thread_states.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm/base/helper_thread.h"

/* In order of how easily a signal handler ends the wait. */
enum wait_kind {
    WAIT_JOIN,      /* only the exit of another thread ends it */
    WAIT_FUTEX,     /* as in a mutex or a barrier; a handler would need futex(2) itself */
    WAIT_SEMAPHORE, /* or a condition variable; sem_post is async-signal-safe */
    WAIT_NONE,      /* it runs, or a timeout, I/O or another process can wake it */
};

/* The start of /proc/self/task/<thread>/<name>, or "". */
static const char *read_task_file(int task_directory, pid_t thread, const char *name,
                                  char text[PAGE])
{
    snprintf(text, PAGE, "%d/%s", thread, name);
    int fd = openat(task_directory, text, O_RDONLY | O_CLOEXEC);
    text[fd < 0 ? 0 : max(read(fd, text, PAGE - 1), 0)] = '\0';
    if (fd >= 0)
        close(fd);
    return text;
}

/* True for our helper threads, io_uring's workers, and a main thread after pthread_exit. */
static bool is_excluded_thread(int task_directory, pid_t thread)
{
    enum { PF_IO_WORKER = 0x10 };
    char text[PAGE], state;
    unsigned flags;
    if (is_helper_thread(thread))
        return true;
    const char *name_end = strrchr(read_task_file(task_directory, thread, "stat", text), ')');
    return name_end && sscanf(name_end, ") %c %*d %*d %*d %*d %*d %u", &state, &flags) == 2 &&
           (state == 'Z' || flags & PF_IO_WORKER);
}

static bool is_private_memory(uintptr_t address)
{
    enum { FILE_OR_SHARED_BIT = 61, SWAPPED_BIT = 62 }; /* and 63 if the page is present */
    uint64_t entry;
    int fd = open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t bytes = pread(fd, &entry, sizeof entry, address / getpagesize() * sizeof entry);
    close(fd);
    return bytes == sizeof entry && entry >> SWAPPED_BIT && !(entry >> FILE_OR_SHARED_BIT & 1);
}

static enum wait_kind classify_wait(int task_directory, pid_t thread)
{
    char text[PAGE];
    unsigned long call, address, operation, value, timeout;
    if (sscanf(read_task_file(task_directory, thread, "syscall", text), "%lu %lx %lx %lx %lx",
               &call, &address, &operation, &value, &timeout) != 5)
        return WAIT_NONE;
    int command = (int)operation & FUTEX_CMD_MASK;
    if (call != SYS_futex || timeout || (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET))
        return WAIT_NONE;
    if (!(operation & FUTEX_PRIVATE_FLAG)) {
        if (!is_private_memory(address))
            return WAIT_NONE;
        /* pthread_join waits on a word that holds the other thread's id. */
        if (*read_task_file(task_directory, (pid_t)value, "comm", text))
            return WAIT_JOIN;
    }
    return command == FUTEX_WAIT_BITSET ? WAIT_SEMAPHORE : WAIT_FUTEX;
}

static int64_t read_switch_count(int task_directory, pid_t thread)
{
    static const char field[] = "\nvoluntary_ctxt_switches:";
    char text[PAGE];
    const char *found = strstr(read_task_file(task_directory, thread, "status", text), field);
    return found ? strtoll(found + strlen(field), nullptr, 10) : get_time_ns();
}

/* Present in Python, which always handles SIGINT and whose locks are semaphores. */
int Py_IsInitialized(void) __attribute__((weak));

static bool can_signal_end_wait(int number, enum wait_kind kind)
{
    switch (number) {
    /* Language runtimes and sanitizers handle these to print a backtrace and exit. */
    case SIGABRT:
    case SIGBUS:
    case SIGFPE:
    case SIGILL:
    case SIGPIPE:
    case SIGQUIT:
    case SIGSEGV:
    case SIGSYS:
    case SIGTRAP:
    case SIGXCPU:
    case SIGXFSZ:
        return false;
    case SIGINT:
        return kind == WAIT_SEMAPHORE && !Py_IsInitialized;
    default:
        return kind != WAIT_JOIN;
    }
}

static int find_wake_signal(enum wait_kind kind)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (can_signal_end_wait(number, kind) && sigaction(number, nullptr, &action) == 0 &&
            action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
            return number;
    }
    return 0;
}

static int compare_thread_ids(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

struct thread_scan scan_threads(pid_t *blocked_in_mpi, int count, bool accept_futex_waits)
{
    struct thread_scan scan = {};
    DIR *task_directory = opendir("/proc/self/task");
    if (!task_directory)
        return scan;
    qsort(blocked_in_mpi, count, sizeof *blocked_in_mpi, compare_thread_ids);
    enum wait_kind weakest = WAIT_JOIN;
    nlink_t entry_count = 0;
    for (const struct dirent *entry; weakest != WAIT_NONE && (entry = readdir(task_directory));) {
        entry_count++;
        pid_t thread = (pid_t)strtol(entry->d_name, nullptr, 10);
        if (!thread || bsearch(&thread, blocked_in_mpi, count, sizeof thread, compare_thread_ids) ||
            is_excluded_thread(dirfd(task_directory), thread))
            continue;
        enum wait_kind kind =
            accept_futex_waits ? classify_wait(dirfd(task_directory), thread) : WAIT_NONE;
        if (kind > weakest)
            weakest = kind;
        if (kind != WAIT_NONE)
            scan.switch_count += read_switch_count(dirfd(task_directory), thread);
    }
    /* readdir may skip threads while others start and exit, but st_nlink counts them all. */
    struct stat status;
    scan.all_blocked = weakest != WAIT_NONE && fstat(dirfd(task_directory), &status) == 0 &&
                       status.st_nlink == entry_count;
    closedir(task_directory);
    if (scan.all_blocked)
        scan.wake_signal = find_wake_signal(weakest);
    return scan;
}
