/* The requests of nonblocking file accesses, which progress advances through the io_uring. */
#pragma once

#include "libmini_mpi/io/file.h"

/* Starts a background transfer. Only for a file of main_endpoint that is not in atomic mode. */
struct request *file_request_start(struct file *file, bool writing, const struct buffer *buffer,
                                   struct cursor file_cursor);

/* Returns the request of an access that has already transferred `bytes`. */
struct request *file_request_create_completed(struct file *file, int64_t bytes);

/* Waits for this rank's nonblocking accesses. Returns and clears `unreported_error`. */
int file_drain_requests(struct file *file);
