/*
 * Transfers one buffer to or from a view, in steps of bounded size. A step uses one of three
 * methods:
 *
 *     list I/O      a system call or io_uring entry per run of the file   long or scattered runs
 *     data sieving  one read of a range, then a copy of the runs from it  a few short, dense runs
 *     mmap          a copy to or from a shared mapping of the range       many short, dense runs
 *
 * No method writes a byte outside the view. So ranks whose views interleave need neither locks nor
 * two-phase I/O: their runs are merged in the page cache.
 */
#pragma once

#include "libmini_mpi/io/file.h"
#include "libmini_mpi/io/uring.h"

enum uring_policy { URING_NEVER, URING_FOR_LONG_LISTS, URING_ALWAYS };

/* The file offsets [start, end). */
struct file_range {
    int64_t start, end;
};

static inline int64_t get_range_bytes(struct file_range range)
{
    return range.end - range.start;
}

struct file_transfer {
    struct file *file;
    bool writing;
    enum uring_policy uring_policy;
    bool done, at_eof; /* `done`: no step remains */
    int error;         /* the result of `fail`, or MPI_SUCCESS */

    struct buffer buffer;
    struct cursor data;        /* over `buffer`; its position is the byte count transferred */
    struct cursor file_cursor; /* its addresses are file offsets */
    struct cursor memory;      /* the memory side of `file_cursor`: `buffer` or `bounce_buffer` */
    char *bounce_buffer;       /* non-null if the data is converted or has short runs */

    struct file_extent *extents; /* the list in progress */
    int extent_count, in_flight_count;
    struct extent_list *list; /* storage for a list of more than one extent */
    struct file_extent single_extent;
    struct iovec single_span;
};

/* `file_cursor` comes from the file's view, and its length is the size of `buffer` in the file. */
void file_transfer_begin(struct file_transfer *transfer, struct file *file, bool writing,
                         const struct buffer *buffer, struct cursor file_cursor,
                         enum uring_policy uring_policy);

/* Runs one step. `in_flight_count` must be 0. Once `done` is set, `transfer` owns no memory. */
void file_transfer_advance(struct file_transfer *transfer);

/* Completes `extent` with system calls, and records any error in `transfer`. */
void file_transfer_finish_extent(struct file_transfer *transfer, struct file_extent *extent);
