/*
 * A buffer tracker records the buffers of an operation while they belong to MPI. During that time
 * no other operation may write to them or read what this operation writes, and the program may not
 * modify what this operation reads.
 */
#pragma once

#include "libmini_mpi/check/diagnostic.h"
#include "libmini_mpi/check/pending_buffers.h"
#include "libmini_mpi/p2p/message.h"

struct tracked_buffer {
    struct pending_buffer pending;
    struct buffer_tracker *tracker;
    const char *name; /* of the MPI parameter */
    bool has_checksum;
    uint64_t checksum;
};

struct buffer_tracker {
    struct call_site origin;
    bool is_active;
    int count, capacity;
    struct tracked_buffer *buffers;
    struct buffer_tracker *next; /* in the free list, or in a window target's list */

    /* A receive whose message must have the type signature of `received_type`, or null. */
    struct request *receive;
    struct datatype *received_type;
    /* Sent to `address` on each start of a persistent send, unless it is 0. */
    arena_ref metadata;
    struct message_address address;
};

/* Creates a tracker for the call in progress. Add all buffers, then activate it. */
struct buffer_tracker *tracker_create(void);
void tracker_add_buffer(struct buffer_tracker *tracker, const char *name,
                        const struct buffer *buffer, enum buffer_use use);
void tracker_set_receive(struct buffer_tracker *tracker, struct request *receive,
                         struct datatype *type);
void tracker_activate(struct buffer_tracker *tracker);

/* Checksums the buffers whose use is at most `use`, before control returns to the program. */
void tracker_record_checksums(struct buffer_tracker *tracker, enum buffer_use use);

/* Verifies the checksums and the received type of a completed operation, and frees `tracker`. */
void tracker_finish(struct buffer_tracker *tracker);
void tracker_free(struct buffer_tracker *tracker);

/*
 * Attaches `tracker` to `request`, or frees it if the call was blocking or failed. Returns `error`.
 */
int tracker_end_call(struct buffer_tracker *tracker, int error, struct request **request);

/* Hooks for requests that have a tracker. */
void tracker_start_request(struct request *request);
void tracker_finish_request(struct request *request);
void tracker_free_request(struct request *request);
