/* Reads a job's trace logs, and prints them in the Trace Event format. */
#pragma once

#include <stdio.h>

#include "shm/trace/log.h"

struct job_trace {
    struct trace_log *logs;
    int rank_count;
    int64_t start, end;
};

static inline const struct trace_log *trace_get_rank_log(const struct job_trace *trace, int rank)
{
    return trace_get_log_in_array(trace->logs, trace->rank_count, rank);
}

/* Returns the first valid event of `rank` after *cursor, or null. Advances *cursor, from 0. */
const struct trace_event *trace_get_next_event(const struct job_trace *trace, int rank,
                                               uint64_t *cursor);

void trace_print_json(const struct job_trace *trace, FILE *out);
