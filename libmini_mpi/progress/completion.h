/* The array of requests that is passed to a wait or test call. */
#pragma once

#include "libmini_mpi/progress/request.h"

struct request_array {
    int count;
    struct request **items;
    int next; /* the index at which the last search stopped */
};

static ALWAYS_INLINE bool are_all_complete(void *argument)
{
    struct request_array *requests = argument;
    for (; requests->next < requests->count; requests->next++) {
        const struct request *request = requests->items[requests->next];
        if (request && request_is_pending(request))
            return false;
    }
    return true;
}

static inline bool request_is_complete(const struct request *request)
{
    return request && request->state == REQUEST_COMPLETE;
}

describe_wait_fn describe_request_array;
