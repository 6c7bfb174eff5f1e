#include "libmini_mpi/progress/heap_usage.h"

#include <malloc.h>

/* malloc_trim visits every free block, so it runs only when usage has fallen by this factor. */
enum { DRAINED_FACTOR = 16 };

static void trim_heap(struct endpoint *endpoint)
{
    match_shrink_tables(&endpoint->matcher);
    malloc_trim(0);
}

void trim_heap_if_drained(struct endpoint *endpoint)
{
    int64_t bytes = endpoint->heap_bytes;
    if (bytes > endpoint->peak_heap_bytes / DRAINED_FACTOR)
        return;
    endpoint->peak_heap_bytes = bytes;
    burst_timer_record_drain(&endpoint->heap_timer);
    if (!endpoint->heap_timer.deferred)
        trim_heap(endpoint);
}

void trim_heap_if_due(struct endpoint *endpoint, bool idle)
{
    if (burst_timer_try_expire(&endpoint->heap_timer, idle))
        trim_heap(endpoint);
}
