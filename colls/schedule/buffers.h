/*
 * Binds a compiled schedule to a call's buffers: locates each block, runs the local steps, and
 * lists each round's transfers. Datatypes, MPI_IN_PLACE and uneven counts are all handled here.
 */
#pragma once

#include "colls/schedule/builder.h"

/* Bytes [offset, offset + bytes) of the packed stream at `address`. */
struct buffer_range {
    char *address;
    void *layout;
    int64_t offset, bytes;
    struct scratch_buffer
        *scratch; /* the allocation that holds the range; null for a user buffer */
};

struct schedule_transfer {
    int peer;
    bool sending;
    struct buffer_range data;
    /*
     * For a receive of a compiled schedule: the number of equal blocks in a message shorter than
     * `data`, or 0 if a short message is an error. The executor then sets data.bytes to the message
     * size.
     */
    int short_block_count;
};

struct schedule_state {
    const struct compiled_schedule *compiled;
    const struct collective *call;
    struct buffer_range *slot_data; /* by slot */
    int round_first, round_end;
    struct schedule_transfer *transfers; /* this round's */
    int transfer_count, transfer_capacity;
    /* Set by a size mismatch on this rank or a peer. No block is combined or output afterwards. */
    bool failed;
    bool has_ambiguous_message; /* cause of `failed`: a receiver could not split short blocks */
    int64_t source_bytes, destination_bytes; /* cause of `failed`: a local copy's sizes differ */
};

static inline struct buffer_range make_buffer_range(struct block whole)
{
    return (struct buffer_range){
        .address = whole.address, .layout = whole.layout, .bytes = whole.bytes};
}

void schedule_start(struct schedule_state *state, const struct compiled_schedule *compiled,
                    const struct collective *call);

/*
 * Processes the data that the last round received, and lists the next round's `transfers`. After
 * the final round it writes the output, frees the memory of `state` and returns false.
 */
bool schedule_advance_round(struct schedule_state *state);
