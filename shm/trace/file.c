#include "shm/trace/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shm/base/descriptor.h"
#include "shm/trace/json.h"

static struct {
    char *path;
    int fd;
    int64_t opened_at;
    pid_t client_pid; /* the singleton, which owns the two pipe ends below */
    int request_fd, reply_fd;
    struct file_id request_id, reply_id;
} file;

/* Keeps `mpiexec --trace ./prog input` from overwriting ./prog. */
static bool is_non_trace_file(const char *path)
{
    struct stat status;
    FILE *old = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : nullptr;
    if (!old)
        return false;
    int first = fgetc(old);
    fclose(old);
    const char *extension = strrchr(path, '.');
    return first != EOF && first != '{' && !(extension && strcmp(extension, ".json") == 0);
}

static bool format_trace_error(const char *reason, char error_message[ERROR_MESSAGE_BYTES])
{
    snprintf(error_message, ERROR_MESSAGE_BYTES, "cannot write the trace to %.1024s: %s", file.path,
             reason);
    return false;
}

bool trace_file_open(const char *path, char error_message[ERROR_MESSAGE_BYTES])
{
    file.path = duplicate_string(path);
    file.opened_at = get_time_ns();
    if (is_non_trace_file(path))
        return format_trace_error("that file exists and is not a trace", error_message);
    file.fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return file.fd >= 0 || format_trace_error(strerror(errno), error_message);
}

/* The table of time per call */

struct call_total {
    const char *name;
    int64_t call_count, total_ns, max_ns;
};

struct call_totals {
    struct call_total rows[TRACE_MAX_NAMES];
    int row_count;
};

static void add_total(struct call_totals *totals, struct call_total addend)
{
    struct call_total *row = totals->rows;
    while (row < totals->rows + totals->row_count && strcmp(row->name, addend.name) != 0)
        row++;
    if (row == totals->rows + TRACE_MAX_NAMES)
        return;
    totals->row_count += !row->name;
    *row = (struct call_total){addend.name, row->call_count + addend.call_count,
                               row->total_ns + addend.total_ns, max(row->max_ns, addend.max_ns)};
}

static void add_rank_totals(struct call_totals *totals, const struct job_trace *trace, int rank)
{
    const struct trace_name *names = trace_get_rank_log(trace, rank)->names;
    for (const struct trace_name *name = names; name < names + TRACE_MAX_NAMES; name++)
        if (name->call_count)
            add_total(totals, (struct call_total){name->text, name->call_count, name->total_ns,
                                                  name->max_ns});
    uint64_t cursor = 0;
    for (const struct trace_event *event; (event = trace_get_next_event(trace, rank, &cursor));) {
        int64_t elapsed_ns = trace->end - event->start;
        if (event->kind == TRACE_CALL && !event->end)
            add_total(totals,
                      (struct call_total){names[event->name].text, 1, elapsed_ns, elapsed_ns});
    }
}

static int compare_total_times(const void *first, const void *second)
{
    const struct call_total *a = first, *b = second;
    return (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns);
}

static void print_call_totals(const struct job_trace *trace)
{
    struct call_totals *totals = allocate(1, sizeof *totals);
    int rank_count = trace->rank_count;
    int64_t lost_count = 0;
    for (int rank = 0; rank < rank_count; rank++) {
        add_rank_totals(totals, trace, rank);
        lost_count +=
            max(trace_get_rank_log(trace, rank)->event_count - trace_get_capacity(rank_count), 0);
    }
    qsort(totals->rows, totals->row_count, sizeof *totals->rows, compare_total_times);
    double job_ns = (double)(trace->end - trace->start);
    fprintf(stderr, "mini_mpi: wrote %s; the job took %.3f ms on %d rank%s\n", file.path,
            job_ns / 1e6, rank_count, rank_count == 1 ? "" : "s");
    if (lost_count)
        fprintf(stderr,
                "mini_mpi: the trace has each rank's last %" PRId64 " events and lacks %" PRId64
                " earlier ones, which the table counts\n",
                trace_get_capacity(rank_count), lost_count);
    fprintf(stderr, "%-30s %12s %12s %12s %12s %7s\n", "call", "calls", "total ms", "mean us",
            "longest us", "share");
    for (const struct call_total *row = totals->rows; row < totals->rows + totals->row_count;
         row++) {
        double ns = (double)row->total_ns;
        fprintf(stderr, "%-30s %12" PRId64 " %12.3f %12.3f %12.3f %6.1f%%\n", row->name,
                row->call_count, ns / 1e6, ns / 1e3 / (double)row->call_count,
                (double)row->max_ns / 1e3, 100 * ns / job_ns / rank_count);
    }
    free(totals);
}

bool trace_file_write(struct trace_log *logs, int rank_count, bool quiet,
                      char error_message[ERROR_MESSAGE_BYTES])
{
    struct job_trace trace = {logs, rank_count, file.opened_at, get_time_ns()};
    /* A nested job inherits the setting, and may have written to the same file. */
    struct stat status;
    bool regular = fstat(file.fd, &status) == 0 && S_ISREG(status.st_mode);
    FILE *out = regular && ftruncate(file.fd, 0) != 0 ? nullptr : fdopen(file.fd, "w");
    if (!out)
        return format_trace_error(strerror(errno), error_message);
    trace_print_json(&trace, out);
    bool failed = ferror(out);
    if (fclose(out) != 0 || failed)
        return format_trace_error(strerror(errno), error_message);
    if (!quiet)
        print_call_totals(&trace);
    return true;
}

/* The writer process of a singleton */

[[noreturn]] static void run_trace_writer(struct trace_log *log, int request_fd, int reply_fd)
{
    /* A signal that kills the rank, such as SIGINT, must not kill the writer. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    /* Inherited descriptors would delay end of file for readers of the program's pipes. */
    for (int fd = 0, last = (int)max(max(request_fd, reply_fd), file.fd); fd <= last; fd++)
        if (fd != request_fd && fd != reply_fd && fd != file.fd && fd != STDERR_FILENO)
            close(fd);
    closefrom((int)max(max(request_fd, reply_fd), file.fd) + 1);
    char error_message[ERROR_MESSAGE_BYTES];
    if (read(request_fd, error_message, 1) >= 0 && !trace_file_write(log, 1, false, error_message))
        fprintf(stderr, "mini_mpi: %s\n", error_message);
    _exit(0);
}

void start_trace_writer(struct trace_log *log)
{
    int request[2], reply[2];
    pid_t child = pipe2(request, O_CLOEXEC) == 0 && pipe2(reply, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        die("cannot start the process that writes the trace: %s", strerror(errno));
    /* The writer is a grandchild, so that the program's own wait calls never return it. */
    if (child == 0) {
        if (fork() == 0)
            run_trace_writer(log, request[0], reply[1]);
        _exit(0);
    }
    waitpid(child, nullptr, 0);
    /* request[0] stays open, so that writing raises no SIGPIPE. */
    close(reply[1]);
    close(file.fd);
    file.client_pid = getpid();
    file.request_fd = request[1];
    file.reply_fd = reply[0];
    file.request_id = get_file_id(file.request_fd);
    file.reply_id = get_file_id(file.reply_fd);
    atexit(finish_trace_writer);
}

/* If the program closed the pipe, the writer saw end of file and wrote the trace early. */
static bool check_pipe(int fd, struct file_id id)
{
    if (descriptor_matches(fd, id))
        return true;
    fprintf(stderr, "mini_mpi: %s may be incomplete: " LOST_DESCRIPTOR_FORMAT "\n", file.path, fd,
            "a pipe to the process that writes the trace");
    return false;
}

void finish_trace_writer(void)
{
    char byte = 0;
    if (file.client_pid != getpid() || !check_pipe(file.request_fd, file.request_id) ||
        write(file.request_fd, &byte, 1) != 1 || !check_pipe(file.reply_fd, file.reply_id))
        return;
    while (read(file.reply_fd, &byte, 1) < 0 && errno == EINTR) {
    }
}
