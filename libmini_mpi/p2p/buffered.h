/* The buffers that programs attach to a process, session or communicator for buffered sends. */
#pragma once

#include "libmini_mpi/progress/request.h"

extern struct send_buffer *process_send_buffer;

struct session;

int send_buffer_attach(struct send_buffer **attached, const struct session *session, void *address,
                       int64_t size);
int send_buffer_detach(struct send_buffer **attached, void **address, int64_t *size);

/* `buffer` may be null. */
int send_buffer_flush(struct send_buffer *buffer);
int send_buffer_iflush(struct send_buffer *buffer, struct object *owner, struct request **request);

/* Flushes and detaches *attached. Does nothing if *attached is null. */
void send_buffer_close(struct send_buffer **attached);

/* Closes every buffer of `session`. Null selects the world model's and the process's buffers. */
void send_buffers_close(const struct session *session);
