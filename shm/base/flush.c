#include "shm/base/flush.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "shm/base/base.h"

enum { LOCK_TIMEOUT_MS = 100, WRITE_TIMEOUT_MS = 2000 };

/* Timeouts */

/* A SIGPIPE handler also prevents a closed pipe from replacing the exit status. */
enum { TIMEOUT_SIGNAL = SIGPIPE };

static void jump_on_timeout(int, siginfo_t *info, void *)
{
    if (info->si_code == SI_TIMER)
        siglongjmp(*(sigjmp_buf *)info->si_value.sival_ptr, 1);
}

/*
 * Returns false if `function` was abandoned after `timeout_ms`. Uses a timer instead of a thread,
 * because the process may be out of memory, or in a signal handler that interrupted malloc.
 */
static bool run_with_timeout(void (*function)(void *), void *argument, int timeout_ms)
{
    sigset_t unblocked;
    sigemptyset(&unblocked);
    sigaddset(&unblocked, TIMEOUT_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &unblocked, nullptr);
    sigaction(TIMEOUT_SIGNAL,
              &(struct sigaction){.sa_sigaction = jump_on_timeout, .sa_flags = SA_SIGINFO},
              nullptr);
    sigjmp_buf on_timeout;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = TIMEOUT_SIGNAL,
                             .sigev_value.sival_ptr = &on_timeout,
                             ._sigev_un._tid = gettid()};
    timer_t timer;
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) {
        function(argument);
        return true;
    }
    if (sigsetjmp(on_timeout, true))
        return false;
    struct itimerspec expiry = {.it_value = {timeout_ms / 1000, timeout_ms % 1000 * 1'000'000L}};
    timer_settime(timer, 0, &expiry, nullptr);
    function(argument);
    timer_delete(timer);
    return true;
}

/* C streams */

/* glibc exports its list of open streams, but declares it in no installed header. */
void _IO_list_lock(void);
void _IO_list_unlock(void);
FILE *_IO_iter_begin(void);
FILE *_IO_iter_next(FILE *stream);

void __tsan_init(void) __attribute__((weak));

static void visit_pending_streams(void (*visit)(void *stream))
{
    for (FILE *stream = _IO_iter_begin(); stream; stream = _IO_iter_next(stream))
        if (__fpending(stream) > 0)
            visit(stream);
}

static void flush_stream(void *stream)
{
    fflush(stream);
}

static void flush_stream_forcibly(void *stream)
{
    bool locked = ftrylockfile(stream) == 0;
    for (int waited_ms = 0; !locked && waited_ms < LOCK_TIMEOUT_MS; waited_ms++) {
        usleep(1000);
        locked = ftrylockfile(stream) == 0;
    }
    fflush_unlocked(stream);
    if (locked)
        funlockfile(stream);
}

static void flush_stream_with_timeout(void *stream)
{
    run_with_timeout(flush_stream_forcibly, stream, WRITE_TIMEOUT_MS);
}

static void lock_stream_list(void *)
{
    _IO_list_lock();
}

/* If locking times out, the lock owner is blocked in fflush(NULL) or fclose: the list is stable. */
static void visit_pending_streams_at_exit(void (*visit)(void *stream))
{
    /* ThreadSanitizer would defer the timeout signal until the lock is acquired. */
    bool locked = !__tsan_init && run_with_timeout(lock_stream_list, nullptr, LOCK_TIMEOUT_MS);
    visit_pending_streams(visit);
    if (locked)
        _IO_list_unlock();
    /* ThreadSanitizer's _exit flushes stdout and stderr again, and would block on their locks. */
    if (__tsan_init) {
        __fsetlocking(stdout, FSETLOCKING_BYCALLER);
        __fsetlocking(stderr, FSETLOCKING_BYCALLER);
    }
}

void flush_streams(void)
{
    _IO_list_lock();
    visit_pending_streams(flush_stream);
    _IO_list_unlock();
}

void flush_streams_at_exit(void)
{
    visit_pending_streams_at_exit(flush_stream_forcibly);
}

/*
 * Fortran units. CALL FLUSH() skips units opened with NEWUNIT=, and blocks on a unit whose I/O
 * statement is in progress. libgfortran's destructor, which STOP relies on, has neither problem.
 */

/* Defined by the Fortran bindings. Non-null if libgfortran is linked statically. */
extern void (*const mini_mpi_close_static_units)(void) __attribute__((weak, visibility("default")));

static pid_t loading_process;

__attribute__((constructor)) static void record_loading_process(void)
{
    loading_process = getpid();
}

static int run_libgfortran_destructors(struct dl_phdr_info *module, size_t, void *)
{
    if (strncmp(basename(module->dlpi_name), "libgfortran", strlen("libgfortran")) != 0)
        return 0;
    const ElfW(Dyn) *entry = nullptr;
    for (int i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
            entry = (const ElfW(Dyn) *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
    void (**destructors)(void) = nullptr;
    size_t count = 0;
    for (; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_FINI_ARRAY)
            destructors = (void (**)(void))(module->dlpi_addr + entry->d_un.d_ptr);
        else if (entry->d_tag == DT_FINI_ARRAYSZ)
            count = entry->d_un.d_val / sizeof *destructors;
    while (destructors && count > 0)
        destructors[--count]();
    return 0;
}

static void close_fortran_units(void *)
{
    if (&mini_mpi_close_static_units && mini_mpi_close_static_units)
        mini_mpi_close_static_units();
    dl_iterate_phdr(run_libgfortran_destructors, nullptr);
}

/* Abnormal exits */

static void flush_all_output(void)
{
    visit_pending_streams_at_exit(flush_stream_with_timeout);
    /* A forked process would write its parent's buffered records a second time. */
    if (getpid() == loading_process)
        run_with_timeout(close_fortran_units, nullptr, WRITE_TIMEOUT_MS);
}

void flush_before_abort(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    /* Neither a signal handler of the program nor cancellation may preempt the exit. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    pthread_once(&once, flush_all_output);
}

void print_diagnostic(const char *message)
{
    static const char prefix[] = "mini_mpi: ";
    const struct iovec parts[] = {
        {(char *)prefix, strlen(prefix)}, {(char *)message, strlen(message)}, {"\n", 1}};
    TEMP_FAILURE_RETRY(writev(fileno_unlocked(stderr), parts, LENGTH(parts)));
}

static void print_message(void *message)
{
    print_diagnostic(message);
}

void print_before_abort(const char *message)
{
    flush_before_abort();
    run_with_timeout(print_message, (char *)message, WRITE_TIMEOUT_MS);
}
