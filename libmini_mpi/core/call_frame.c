#include "libmini_mpi/core/call_frame.h"

#include <string.h>

void allocate_inner_frame(struct call_frame *outer)
{
    outer->inner = allocate_cache_aligned(sizeof *outer);
    outer->inner->outer = outer;
}

void insert_endpoint(struct call_frame *frame, struct endpoint *endpoint)
{
    int index = 0;
    while (index < frame->count && (uintptr_t)frame->endpoints[index] < (uintptr_t)endpoint)
        index++;
    if (index < frame->count && frame->endpoints[index] == endpoint)
        return;
    if (frame->count == frame->capacity) {
        frame->capacity = 2 * frame->capacity + 2 * CACHE_LINE / sizeof endpoint;
        frame->endpoints = reallocate(frame->endpoints, frame->capacity, sizeof endpoint);
    }
    memmove(&frame->endpoints[index + 1], &frame->endpoints[index],
            (frame->count++ - index) * sizeof endpoint);
    frame->endpoints[index] = endpoint;
}
