/*
 * A job's trace logs. Each rank keeps its latest events in a ring buffer in the arena, which
 * survives a crash of the rank. When the job ends, its creator converts the logs to a file.
 */
#pragma once

#include <stdatomic.h>

#include "shm/base/base.h"

enum {
    TRACE_MAX_NAMES = 1024,
    TRACE_NAME_BYTES = 128,
    TRACE_JOB_EVENTS = 1 << 20, /* divided among the ranks */
    TRACE_MIN_EVENTS = 1 << 12,
};

enum trace_kind {
    TRACE_CALL,
    TRACE_STEP,       /* a step of a collective, within one call */
    TRACE_ASYNC_STEP, /* a step that may outlast the call that began it */
    TRACE_FLOW_START, /* an instant at which flow arrows start */
    TRACE_FLOW_END,   /* an instant at which one flow arrow ends */
};

struct trace_event {
    int64_t start, end; /* `end` is 0 while the event is in progress */
    uint64_t flow_key;  /* equal in a TRACE_FLOW_END and its TRACE_FLOW_START */
    int64_t bytes;      /* of a message */
    int peer, tag;      /* of a message */
    int number;         /* a step's index, or the count of merged consecutive calls */
    int thread;
    uint16_t name; /* index in trace_log.names; 0 if the event only anchors a flow */
    uint16_t comm; /* index of the communicator's name, or 0 */
    uint8_t kind;
};

struct trace_entry {
    _Atomic uint64_t sequence_number; /* from 1; 0 while `event` is being written */
    struct trace_event event;
};

/* An interned name. The totals of a call include the events that the ring has overwritten. */
struct trace_name {
    _Atomic bool used;
    char text[TRACE_NAME_BYTES];
    _Atomic int64_t call_count, total_ns, max_ns;
};

struct trace_log {
    _Atomic uint64_t event_count;             /* recorded so far */
    struct trace_name names[TRACE_MAX_NAMES]; /* a hash table; index 0 is unused */
    alignas(CACHE_LINE) struct trace_entry ring[];
};

/* Returns the number of entries in each rank's ring, a power of two. */
static inline int64_t trace_get_capacity(int rank_count)
{
    return max(TRACE_JOB_EVENTS >> ceil_log2(rank_count), TRACE_MIN_EVENTS);
}

static inline int64_t trace_get_log_bytes(int rank_count)
{
    return round_up(sizeof(struct trace_log) +
                        trace_get_capacity(rank_count) * sizeof(struct trace_entry),
                    PAGE);
}

/* A job's `logs` are contiguous, in rank order. */
static inline struct trace_log *trace_get_log_in_array(void *logs, int rank_count, int rank)
{
    assert(rank >= 0 && rank < rank_count);
    return (struct trace_log *)((char *)logs + rank * trace_get_log_bytes(rank_count));
}
