/* I/O forwarding: copies the ranks' output to the supervisor's stdout and stderr, by lines. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "shm/base/base.h"

struct output_source {
    int rank;
    int fd; /* 1 or 2, both in the rank and in the supervisor */
    pid_t pid;
};

struct output_route {
    bool forward; /* to the supervisor's descriptor of the same number */
    int file_fd;  /* another destination, or -1; truncated unless it is stdout or stderr */
};

struct output_config {
    enum { TAG_NONE, TAG_RANK } tag;
    bool quiet;            /* forward nothing */
    bool merge_stderr;     /* a rank's stderr is its stdout */
    bool separate_streams; /* even if the supervisor's stdout and stderr are one file */
    bool unbuffered;       /* do not wait for the end of a line */
    bool use_terminals;    /* a stream that is forwarded to a terminal is a pseudoterminal */
    /* If set, also receives everything that `rank` writes to `fd` (1 or 2). */
    void (*capture)(int rank, int fd, const char *bytes, size_t length);
    /* If set, called once for each stream, before the first rank starts. */
    struct output_route (*open_route)(int rank, int fd);
    /* If set, writes one line, or a part of one, to `out` in place of `tag`. */
    void (*format_line)(FILE *out, const struct output_source *source, const char *bytes,
                        size_t length, bool starts_line);
};

/*
 * `wait_writable` blocks until `fd` is writable, or returns false to abandon `fd`, so that a
 * stalled reader does not block the supervisor. Returns a descriptor that is readable when
 * output_forward has work, or -1.
 */
int output_begin(int rank_count, struct output_config config, bool (*wait_writable)(int fd));

/* Call before forking `rank`. Returns false and sets errno on failure. */
bool output_create_pipes(int rank);

/* In the child: makes the rank's pipes stdout and stderr, and closes this module's descriptors. */
void output_redirect(void);

/* In the supervisor, after forking `rank`. */
void output_set_pid(int rank, pid_t pid);

/* Copies the window size to the ranks' pseudoterminals. Returns false if there are none. */
bool output_resize_terminals(void);

/* Call after the last fork. */
void output_close_write_ends(void);

/* Forwards the available output. Returns the deadline for the next call, or 0 if there is none. */
int64_t output_forward(void);

/* Whether any process still has a rank's pipe open for writing. */
bool output_is_open(void);

/* Returns the errno of the first failed write, or 0. Any error but EPIPE has been reported. */
int output_get_error(void);
#define OUTPUT_ERROR_FORMAT "cannot write the job's output: %s"

/* Forwards the remaining output and closes the pipes. */
void output_drain(void);

/* Prints `report`, unless it is null, on a line of its own. */
void output_end(const char *report);
