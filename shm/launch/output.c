/*
 * Each rank writes to pipes or pseudoterminals. Output is buffered until its line is complete or a
 * timeout expires.
 */
#include "shm/launch/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm/job/control_block.h"
#include "shm/launch/terminal.h"

/* How long a partial line is buffered. A line over PIPE_BUF bytes is unlikely to be a prompt. */
constexpr int64_t SHORT_LINE_TIMEOUT_NS = 100'000'000;
constexpr int64_t LONG_LINE_TIMEOUT_NS = 2'000'000'000;

enum { READ_BYTES = 65536, MAX_LINE_BYTES = 1 << 20, RESERVED_DESCRIPTORS = 32 };
/* One read of a full pseudoterminal returns less than PIPE_BUF bytes. */
enum { LARGE_READ_BYTES = PIPE_BUF / 2 };

struct output_sink {
    int fd;
    struct file_id file_id;
    bool is_file; /* a regular file, so writes never block */
    bool is_terminal;
    bool broken;
    const struct rank_stream *partial_line_stream; /* the source of an unterminated last line */
};

struct rank_stream {
    struct output_source source;
    int pipe_fd;                                   /* -1 after end of file */
    bool is_terminal;                              /* pipe_fd is the master of a pseudoterminal */
    struct output_sink *standard_sink, *file_sink; /* either may be null */
    char *buffer;
    size_t buffered_bytes;
    int64_t buffered_since;
};

static struct {
    struct output_config config;
    bool (*wait_writable)(int fd);
    int epoll_fd;
    int pipes_per_rank; /* 1 if stdout and stderr are one file, to keep their order */
    struct rank_stream *streams;
    int stream_count, open_count;
    int write_ends[2];
    int max_descriptor;        /* above this descriptor, ranks share pipes */
    struct output_sink *sinks; /* stdout, stderr, then the routes' files */
    int sink_count;
    int error;
    bool error_reported;
} output;

static struct output_sink *add_sink(int fd)
{
    struct stat status = {};
    fstat(fd, &status);
    struct output_sink *sink = &output.sinks[output.sink_count++];
    *sink = (struct output_sink){.fd = fd,
                                 .file_id = {.inode = status.st_ino, .device = status.st_dev},
                                 .is_file = S_ISREG(status.st_mode),
                                 .is_terminal = output.config.use_terminals &&
                                                S_ISCHR(status.st_mode) && isatty(fd)};
    return sink;
}

/* Streams that go to one file share a sink, so that their lines stay whole. */
static struct output_sink *add_file_sink(int fd)
{
    struct output_sink *added = add_sink(fd), *first = output.sinks;
    while (first != added && !is_same_file(first->file_id, added->file_id))
        first++;
    if (first != added) {
        close(fd);
        output.sink_count--;
    } else if (added->is_file && ftruncate(fd, 0) != 0) {
        output.error = errno;
    }
    return first;
}

static void init_stream(struct rank_stream *stream, int rank, int fd)
{
    struct output_route route = {.forward = !output.config.quiet, .file_fd = -1};
    if (output.config.open_route)
        route = output.config.open_route(rank, fd);
    *stream = (struct rank_stream){
        .source = {.rank = rank, .fd = fd},
        .standard_sink = route.forward ? &output.sinks[fd - STDOUT_FILENO] : nullptr,
        .file_sink = route.file_fd >= 0 ? add_file_sink(route.file_fd) : nullptr};
}

static void format_rank_tag(FILE *out, const struct output_source *source, const char *bytes,
                            size_t length, bool starts_line)
{
    if (starts_line)
        fprintf(out, "[%d] ", source->rank);
    fwrite(bytes, 1, length, out);
}

int output_begin(int rank_count, struct output_config config, bool (*wait_writable)(int fd))
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);

    memset(&output, 0, sizeof output);
    output.config = config;
    if (config.tag == TAG_RANK && !config.format_line)
        output.config.format_line = format_rank_tag;
    output.wait_writable = wait_writable;
    output.sinks = allocate(2 + (config.open_route ? 2 * rank_count : 0), sizeof *output.sinks);
    add_sink(STDOUT_FILENO);
    add_sink(STDERR_FILENO);
    bool needs_two_pipes = !is_same_file(output.sinks[0].file_id, output.sinks[1].file_id) ||
                           config.capture || config.separate_streams;
    output.pipes_per_rank = needs_two_pipes && !config.merge_stderr ? 2 : 1;
    output.streams = allocate(2 * rank_count, sizeof(struct rank_stream));
    for (int i = 0; i < rank_count * output.pipes_per_rank; i++)
        init_stream(&output.streams[i], i / output.pipes_per_rank,
                    STDOUT_FILENO + i % output.pipes_per_rank);
    output.write_ends[0] = output.write_ends[1] = -1;
    output.max_descriptor = (int)min(limit.rlim_cur, INT_MAX) - RESERVED_DESCRIPTORS;
    output.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return output.epoll_fd;
}

void output_close_write_ends(void)
{
    for (int i = 0; i < 2; i++) {
        if (output.write_ends[i] >= 0)
            close(output.write_ends[i]);
        output.write_ends[i] = -1;
    }
}

bool output_create_pipes(int rank)
{
    /* When descriptors run low, ranks share a pipe. Writes of up to PIPE_BUF stay atomic. */
    bool needs_rank =
        output.config.format_line || output.config.open_route || output.config.capture;
    if (rank > 0 && output.write_ends[0] > output.max_descriptor && !needs_rank)
        return true;
    output_close_write_ends();
    for (int i = 0; i < output.pipes_per_rank; i++) {
        struct rank_stream *stream = &output.streams[output.stream_count];
        int ends[2];
        /* A job may have more ranks than the kernel has pseudoterminals. */
        stream->is_terminal = stream->standard_sink && stream->standard_sink->is_terminal &&
                              !stream->file_sink && terminal_open(stream->source.fd, ends);
        if (!stream->is_terminal && pipe2(ends, O_CLOEXEC) != 0)
            return false;
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        output.write_ends[i] = ends[1];
        stream->pipe_fd = ends[0];
        output.stream_count++;
        struct epoll_event event = {.events = EPOLLIN, .data.ptr = stream};
        if (epoll_ctl(output.epoll_fd, EPOLL_CTL_ADD, ends[0], &event) != 0)
            return false;
        output.open_count++;
    }
    return true;
}

void output_redirect(void)
{
    dup2(output.write_ends[0], STDOUT_FILENO);
    dup2(output.write_ends[output.pipes_per_rank - 1], STDERR_FILENO);
    output_close_write_ends();
    close(output.epoll_fd);
    for (int i = 0; i < output.stream_count; i++)
        close(output.streams[i].pipe_fd);
    free(output.streams);
    free(output.sinks);
}

void output_set_pid(int rank, pid_t pid)
{
    for (int i = 0; i < output.pipes_per_rank; i++)
        output.streams[rank * output.pipes_per_rank + i].source.pid = pid;
}

bool output_resize_terminals(void)
{
    bool has_terminals = false;
    for (int i = 0; i < output.stream_count; i++)
        if (output.streams[i].is_terminal && output.streams[i].pipe_fd >= 0) {
            terminal_copy_size(output.streams[i].source.fd, output.streams[i].pipe_fd);
            has_terminals = true;
        }
    return has_terminals;
}

static void write_to_sink(struct output_sink *sink, const char *bytes, size_t length)
{
    while (length > 0 && !sink->broken) {
        if (!sink->is_file && !output.wait_writable(sink->fd)) {
            sink->broken = true;
            return;
        }
        /* POLLOUT on a pipe guarantees space for only PIPE_BUF bytes; more might block. */
        ssize_t written =
            write(sink->fd, bytes, sink->is_file ? length : (size_t)min(length, PIPE_BUF));
        if (written >= 0) {
            bytes += written;
            length -= written;
        } else if (errno != EAGAIN && errno != EINTR) {
            sink->broken = true;
            output.error = output.error ? output.error : errno;
        }
    }
}

static void finish_line(struct output_sink *sink)
{
    if (sink->partial_line_stream)
        write_to_sink(sink, "\n", 1);
    sink->partial_line_stream = nullptr;
}

static void write_report(const char *report)
{
    if (is_same_file(output.sinks[0].file_id, output.sinks[1].file_id))
        finish_line(&output.sinks[0]);
    finish_line(&output.sinks[1]);
    /* Static, because `report` may be an out-of-memory error. */
    static char line[REPORT_BYTES + sizeof "mini_mpi: \n"];
    snprintf(line, sizeof line, "mini_mpi: %s\n", report);
    write_to_sink(&output.sinks[1], line, strlen(line));
}

/* Reports output.error immediately, because the job continues, perhaps for hours. */
static void report_write_error(void)
{
    if (!output.error || output.error == EPIPE || output.error_reported)
        return;
    char report[128];
    snprintf(report, sizeof report, OUTPUT_ERROR_FORMAT, strerror(output.error));
    write_report(report);
    output.error_reported = true;
}

static void write_formatted(struct output_sink *sink, const struct rank_stream *stream,
                            size_t length)
{
    bool starts_line = sink->partial_line_stream != stream;
    if (starts_line)
        finish_line(sink);
    char *text;
    size_t text_bytes;
    FILE *out = open_memstream(&text, &text_bytes);
    if (!out)
        die("out of memory");
    for (const char *line = stream->buffer, *end = line + length, *next; line < end; line = next) {
        const char *newline = memchr(line, '\n', end - line);
        next = newline ? newline + 1 : end;
        output.config.format_line(out, &stream->source, line, next - line, starts_line);
        starts_line = true;
    }
    fclose(out);
    write_to_sink(sink, text, text_bytes);
    free(text);
}

static void forward_to_sink(struct output_sink *sink, const struct rank_stream *stream,
                            size_t length)
{
    if (!sink)
        return;
    if (output.config.format_line)
        write_formatted(sink, stream, length);
    else
        write_to_sink(sink, stream->buffer, length);
    sink->partial_line_stream = stream->buffer[length - 1] == '\n' ? nullptr : stream;
}

/* Forwards the first `length` bytes of stream->buffer. */
static void forward_buffered_bytes(struct rank_stream *stream, size_t length)
{
    assert(length <= stream->buffered_bytes);
    if (length == 0)
        return;
    forward_to_sink(stream->file_sink, stream, length);
    forward_to_sink(stream->standard_sink, stream, length);
    report_write_error();
    stream->buffered_bytes -= length;
    memmove(stream->buffer, stream->buffer + length, stream->buffered_bytes);
}

static void close_stream(struct rank_stream *stream)
{
    assert(stream->pipe_fd >= 0 && output.open_count > 0);
    forward_buffered_bytes(stream, stream->buffered_bytes);
    /* close alone does not deregister pipe_fd while a newly forked child has a duplicate. */
    epoll_ctl(output.epoll_fd, EPOLL_CTL_DEL, stream->pipe_fd, nullptr);
    close(stream->pipe_fd);
    free(stream->buffer);
    stream->pipe_fd = -1;
    output.open_count--;
}

/* Returns the number of bytes read. */
static size_t read_stream(struct rank_stream *stream)
{
    static char bytes[READ_BYTES];
    ssize_t length = read(stream->pipe_fd, bytes, sizeof bytes);
    /* A pseudoterminal reports end of file as EIO. */
    if (length == 0 || (length < 0 && errno == EIO))
        close_stream(stream);
    if (length <= 0)
        return 0;
    if (output.config.capture)
        output.config.capture(stream->source.rank, stream->source.fd, bytes, length);
    if (!stream->standard_sink && !stream->file_sink)
        return length;

    size_t old_bytes = stream->buffered_bytes;
    stream->buffer = reallocate(stream->buffer, old_bytes + length, 1);
    memcpy(stream->buffer + old_bytes, bytes, length);
    stream->buffered_bytes += length;
    const char *newline = memrchr(bytes, '\n', length);
    if (newline)
        forward_buffered_bytes(stream, old_bytes + (newline + 1 - bytes));
    /* A line that is already visible on a terminal is a progress bar, or echoes what is typed. */
    bool is_line_visible =
        stream->is_terminal && stream->standard_sink->partial_line_stream == stream;
    if (stream->buffered_bytes > MAX_LINE_BYTES || output.config.unbuffered || is_line_visible)
        forward_buffered_bytes(stream, stream->buffered_bytes);
    /* After a large read, the rank may have been blocked on a full pipe in the middle of a line. */
    if (newline || old_bytes == 0 || length >= LARGE_READ_BYTES)
        stream->buffered_since = get_time_ns();
    return length;
}

static int64_t get_flush_deadline(const struct rank_stream *stream)
{
    if (stream->buffered_bytes == 0)
        return INT64_MAX;
    return stream->buffered_since +
           (stream->buffered_bytes > PIPE_BUF ? LONG_LINE_TIMEOUT_NS : SHORT_LINE_TIMEOUT_NS);
}

int64_t output_forward(void)
{
    struct epoll_event events[64];
    int ready_count = epoll_wait(output.epoll_fd, events, LENGTH(events), 0);
    for (int i = 0; i < ready_count; i++)
        read_stream(events[i].data.ptr);

    int64_t now = get_time_ns(), next_deadline = INT64_MAX;
    for (struct rank_stream *stream = output.streams; stream < output.streams + output.stream_count;
         stream++) {
        /* If the supervisor itself was delayed, the rest of the line may be in the pipe. */
        if (now >= get_flush_deadline(stream))
            read_stream(stream);
        if (now >= get_flush_deadline(stream))
            forward_buffered_bytes(stream, stream->buffered_bytes);
        next_deadline = min(next_deadline, get_flush_deadline(stream));
    }
    return next_deadline == INT64_MAX ? 0 : next_deadline;
}

bool output_is_open(void)
{
    return output.open_count > 0;
}

int output_get_error(void)
{
    return output.error;
}

void output_drain(void)
{
    for (struct rank_stream *stream = output.streams; stream < output.streams + output.stream_count;
         stream++) {
        /* At most the pipe's capacity: a process that outlives the job may write indefinitely. */
        int64_t remaining_bytes = stream->pipe_fd < 0   ? 0
                                  : stream->is_terminal ? TERMINAL_CAPACITY_BYTES
                                                        : fcntl(stream->pipe_fd, F_GETPIPE_SZ);
        for (size_t length; remaining_bytes > 0 && (length = read_stream(stream));)
            remaining_bytes -= length;
        if (stream->pipe_fd >= 0)
            close_stream(stream);
    }
}

void output_end(const char *report)
{
    if (report)
        write_report(report);
    close(output.epoll_fd);
    for (int i = 2; i < output.sink_count; i++)
        close(output.sinks[i].fd);
    free(output.streams);
    free(output.sinks);
}
