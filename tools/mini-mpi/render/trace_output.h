/* The output formats of `mini-mpi explain`. */
#pragma once

#include "tools/mini-mpi/render/format.h"
#include "tools/mini-mpi/simulate/schedule_trace.h"

/* For example "3 rounds, 5 messages, 7168 bytes (1.167 n, for n = 6 KiB)". */
const char *format_trace_totals(const struct schedule_trace *trace);

/* For example "0 → 3: blocks 2-3, combined". */
void write_message(FILE *out, const struct schedule_trace *trace, const struct message *message);

void write_trace_text(FILE *out, const struct schedule_trace *trace);
void write_trace_svg(FILE *out, const struct schedule_trace *trace);
void write_trace_html(FILE *out, const struct schedule_trace *trace);
