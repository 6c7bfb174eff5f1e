/*
 * An embedded rank. This file is compiled without unwind tables, so that a C++ exception from
 * rank_main ends in std::terminate rather than in the rank's copy of the caller's `catch`.
 */
#include "libmini_mpi/embed/rank.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libmini_mpi/embed/result_log.h"
#include "libmini_mpi/env/runtime.h"
#include "shm/base/flush.h"
#include "shm/job/control_block.h"

/* Present if the program was built for coverage by gcc or by clang, or with LeakSanitizer. */
extern char __gcov_master __attribute__((weak));
void __gcov_dump(void) __attribute__((weak));
void __lsan_do_leak_check(void) __attribute__((weak));

static int self_rank, result_log_fd = -1;
static struct file_id result_log_id;

/*
 * Runs after the exit handlers that the rank registered, and before those that it inherited, which
 * would remove the caller's files or print its results once per rank.
 */
static void skip_inherited_exit_handlers(int status, void *)
{
    flush_streams_at_exit();
    if (__lsan_do_leak_check && status == 0)
        __lsan_do_leak_check();
    /* gcc writes its coverage counters in a destructor, which only the normal exit path runs. */
    if (__gcov_dump)
        __gcov_dump();
    else if (&__gcov_master)
        return;
    _exit(status);
}

void embedded_rank_run(int rank, int (*rank_main)(void *), void *arg, int log_fd)
{
    self_rank = rank;
    result_log_fd = log_fd;
    result_log_id = get_file_id(log_fd);
    /* Once a stream is in use, glibc honors a change of mode only with a new buffer. */
    static char line_buffer[BUFSIZ];
    setvbuf(stdout, line_buffer, _IOLBF, sizeof line_buffer);
    on_exit(skip_inherited_exit_handlers, nullptr);

    runtime_start_embedded();
    int status = rank_main(arg);
    exit(normalize_exit_status(status ? status : runtime_stop_embedded()));
}

__attribute__((visibility("default"))) void mini_mpi_hand_back(const void *data, size_t size)
{
    if (result_log_fd < 0)
        job_fail(1, "mini_mpi_hand_back was called outside the ranks of mini_mpi_run");
    descriptor_verify(result_log_fd, result_log_id, "the results of mini_mpi_hand_back");
    if (!result_log_append(result_log_fd, RECORD_DATA, self_rank, data, size))
        job_fail(1, "rank %d: mini_mpi_hand_back cannot store %zu bytes from %p: %s%s", self_rank,
                 size, data, strerror(errno), get_ulimit_hint(errno));
}
