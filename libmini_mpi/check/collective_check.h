/*
 * Before each collective the ranks exchange message metadata, and verify that they agree on the
 * call and on the type signatures of its data. The exchange also makes every collective
 * synchronizing.
 */
#pragma once

#include "libmini_mpi/coll/blocks.h"
#include "libmini_mpi/coll/coll.h"

struct op;

/* The send buffer or the receive buffer of a collective. */
struct buffer_argument {
    const char *name;
    int block_count;                          /* 0 if unused on this rank */
    struct buffer first;                      /* block 0 of a regular buffer */
    const struct irregular_buffer *irregular; /* the blocks of a v or w form, or null */
};

/* Returns block `index`. For a regular buffer, returns `first` for every `index`. */
struct buffer get_argument_block(const struct buffer_argument *argument, int index);

struct collective_arguments {
    struct comm *comm;
    int root; /* NO_ROOT for a call without a root, and on an intercommunicator */
    const struct op *op;
    struct buffer_argument send, receive; /* one block per peer */
    bool send_varies;                     /* `send` may differ by peer; equal on all ranks */
    bool has_single_source;               /* receives only from `source` */
    int source;
    bool is_neighborhood;
};

/* Waits for the other ranks unless `form` is nonblocking. Returns whether it waited. */
bool verify_collective_call(const struct collective_arguments *arguments, struct coll_form form);
