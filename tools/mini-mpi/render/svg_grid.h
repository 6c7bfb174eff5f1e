/* SVG elements: a grid of ranks by blocks, and the message arrows between two grids. */
#pragma once

#include "tools/mini-mpi/render/format.h"
#include "tools/mini-mpi/simulate/schedule_trace.h"

enum { LABELS_WIDTH = 70, HEADER_HEIGHT = 40 };

/* Dimensions common to all rounds of `trace`. Each element extends down from y = 0. */
struct grid_layout {
    const struct schedule_trace *trace;
    int block_set_x[BLOCK_SET_COUNT]; /* -1 for an unused block set */
    int cell_width, cell_height;
    int grid_width, arrows_width, height;
};

struct grid_layout compute_grid_layout(const struct schedule_trace *trace);

/* Writes the CSS classes, gradient and arrowhead marker that the other elements reference. */
void draw_definitions(FILE *out, const struct grid_layout *layout);

void draw_rank_labels(FILE *out, const struct grid_layout *layout, int x);
void draw_arrows(FILE *out, const struct grid_layout *layout, int x, int round);

/* Draws the values after `round`, and outlines the blocks received in `round`. */
void draw_grid_after(FILE *out, const struct grid_layout *layout, int x, int round,
                     const char *title);

/* Draws the values before `round`, and outlines the blocks sent in `round`. */
void draw_grid_before(FILE *out, const struct grid_layout *layout, int x, int round,
                      const char *title);

/* Returns a one-line legend for the cells. */
const char *format_grid_legend(const struct grid_layout *layout);
