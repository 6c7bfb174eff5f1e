/* Formatting of values, sizes and costs, shared by the text, SVG and HTML output. */
#pragma once

#include <stdio.h>

#include "tools/mini-mpi/simulate/simulator.h"

/* For example "allreduce rab2, 6 ranks". A rooted collective adds ", root 0". */
const char *format_case_title(const struct simulation *simulation);

/* Abbreviates `value` for a table cell. get_cell_legend describes the notation. */
struct text_buffer format_cell(enum collective_kind kind, struct value value);
const char *get_cell_legend(enum collective_kind kind);

/* For example "10 α + 1.67 nβ + 0.833 nγ". */
const char *format_cost(struct cost cost);

/* For example "512 B" or "2 MiB". */
struct text_buffer format_size(int64_t bytes);

/* `block_set` selects the main, incoming or spare blocks. It is used if any rank has data in it. */
bool is_block_set_used(const struct simulation *simulation, int block_set);
const char *get_block_set_title(enum collective_kind kind, int block_set);

/* rank_values[rank] is the array of that rank's slots. Dead values are omitted. */
void print_rank_values(FILE *out, const struct simulation *simulation,
                       const struct value *const *rank_values);

/* Prints the case title, simulation->error_message and each rank's values. */
void print_simulation_failure(const struct simulation *simulation, FILE *out);

/* Writes `text` as SVG or HTML character data, with markup characters escaped. */
void write_escaped_text(FILE *out, const char *text);
