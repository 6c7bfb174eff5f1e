/* A call frame records which locks a tracked call needs and holds. Private to core/. */
#pragma once

#include "libmini_mpi/core/call.h"

/* A call in progress. Frames nest when a callback of the program calls MPI. */
struct call_frame {
    struct call_site site;
    struct endpoint **endpoints; /* except main_endpoint; sorted by address */
    int count, capacity;
    bool uses_main, locks_process;
    bool owns_locks; /* it locked `endpoints` after suspending `suspended_outer` */
    struct suspended_call suspended_outer;
    struct open_trace_event trace_event;
    const struct callback *callback; /* the callback that made this call, or null */
    struct call_frame *outer, *inner;
};

void allocate_inner_frame(struct call_frame *outer) COLD;

/* The slow path of add_endpoint. */
void insert_endpoint(struct call_frame *frame, struct endpoint *endpoint);

/* Adds `endpoint` to those that `frame` will lock, unless it is among them. */
static ALWAYS_INLINE void add_endpoint(struct call_frame *frame, struct endpoint *endpoint)
{
    if (endpoint == &main_endpoint)
        frame->uses_main = true;
    else if (frame->count == 0 && frame->capacity)
        frame->endpoints[frame->count++] = endpoint;
    else if (frame->count == 0 || frame->endpoints[0] != endpoint)
        insert_endpoint(frame, endpoint);
}

/* Sets `call` in each endpoint that `frame` has locked. */
static ALWAYS_INLINE void publish_call_site(const struct call_frame *frame)
{
    for (int i = 0; i < frame->count; i++)
        ENDPOINT_BASE(frame->endpoints[i])->call = frame->site;
    if (frame->locks_process)
        ENDPOINT_BASE(&main_endpoint)->call = frame->site;
}
