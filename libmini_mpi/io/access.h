/* The four functions that implement all calls that read or write a file. */
#pragma once

#include "libmini_mpi/io/file.h"

/* Without any of IO_AT, IO_SHARED and IO_ORDERED, an access uses the individual file pointer. */
enum io_flags {
    IO_READ = 0,
    IO_WRITE = 1,
    IO_AT = 2,
    IO_SHARED = 4,
    IO_ORDERED = 8,
    IO_ALL = 16, /* collective: a barrier before, and one after a blocking write */
};

int file_access_blocking(struct file *file, int flags, int64_t offset, const struct buffer *buffer,
                         MPI_Status *status);
int file_start_access(struct file *file, int flags, int64_t offset, const struct buffer *buffer,
                      struct request **request);

int file_begin_split(struct file *file, int flags, int64_t offset, const struct buffer *buffer);
int file_end_split(struct file *file, int flags, MPI_Status *status);
