/*
 * Draws grids and arrows. No information depends on hue alone: each rank's stripe in a reduced
 * block has a fixed offset, cells have labels if they fit, and the palette's luminance is
 * monotonic.
 */
#include "tools/mini-mpi/render/svg_grid.h"

#include <math.h>

#include "tools/common/tool.h"

enum { GAP = 2, BLOCK_SET_GAP = 10, MIN_STRIPE_WIDTH = 2 };

/* Returns color `index` of `count` on a purple-teal-yellow scale, as 0xRRGGBB. */
static unsigned interpolate_color(int index, int count)
{
    static const int stops[][3] = {
        {72, 24, 106}, {56, 88, 150}, {33, 145, 140}, {110, 200, 90}, {246, 214, 40}};
    double position = count > 1 ? (LENGTH(stops) - 1.0) * index / (count - 1) : 1;
    int lower_stop = min((int)position, LENGTH(stops) - 2);
    unsigned rgb = 0;
    for (int channel = 0; channel < 3; channel++) {
        int from = stops[lower_stop][channel], to = stops[lower_stop + 1][channel];
        rgb = rgb << 8 | (unsigned)(from + (position - lower_stop) * (to - from));
    }
    return rgb;
}

static bool is_dark(unsigned rgb)
{
    return (rgb >> 8 & 0xff) < 150;
}

struct grid_layout compute_grid_layout(const struct schedule_trace *trace)
{
    const struct simulation *simulation = &trace->simulation;
    int rank_count = simulation->rank_count, column_count = 0;
    for (int block_set = 0; block_set < BLOCK_SET_COUNT; block_set++)
        column_count += is_block_set_used(simulation, block_set) ? simulation->block_count : 0;
    int preferred_width = collective_is_reduction(simulation->kind)
                              ? max(column_count > 2 ? 48 : 84, 6 * rank_count)
                          : column_count > 2 ? (simulation->kind == ALLTOALL ? 34 : 28)
                                             : 56;
    struct grid_layout layout = {
        .trace = trace,
        .cell_width = max(min(preferred_width, 640 / max(column_count, 1)), 9),
        .cell_height = rank_count <= 8    ? 32
                       : rank_count <= 16 ? 26
                                          : 16,
        .arrows_width = rank_count <= 8 ? 76 : 130,
    };
    for (int block_set = 0; block_set < BLOCK_SET_COUNT; block_set++) {
        bool used = is_block_set_used(simulation, block_set);
        layout.grid_width += used && layout.grid_width ? BLOCK_SET_GAP : 0;
        layout.block_set_x[block_set] = used ? layout.grid_width : -1;
        layout.grid_width += used ? simulation->block_count * layout.cell_width : 0;
    }
    layout.grid_width = max(layout.grid_width, 20);
    layout.height = HEADER_HEIGHT + rank_count * layout.cell_height;
    return layout;
}

/* Faded dead values make narrow cells illegible. */
static bool shows_dead_values(const struct grid_layout *layout)
{
    return layout->cell_width >= 24;
}

const char *format_grid_legend(const struct grid_layout *layout)
{
    enum collective_kind kind = layout->trace->simulation.kind;
    if (kind == BARRIER)
        return "Messages carry no data.";
    return format_text("Rows are ranks, columns are blocks; %s. %s",
                       collective_is_reduction(kind)
                           ? "a block has a stripe for each rank whose data is in it"
                           : get_cell_legend(kind),
                       shows_dead_values(layout) ? "Faded: not needed again."
                                                 : "Only what is still needed is shown.");
}

void draw_definitions(FILE *out, const struct grid_layout *layout)
{
    int rank_count = layout->trace->simulation.rank_count;
    fputs("<style>text{font-family:Helvetica,Arial,sans-serif;fill:#1a1a1a}"
          ".cell{font-size:12px;text-anchor:middle}.light{fill:#fff}"
          ".index{font-size:10px;text-anchor:middle;fill:#555}"
          ".title{font-weight:bold;text-anchor:middle}"
          ".note{fill:#444}.spent{opacity:.22}</style>\n"
          "<defs><marker id=\"head\" viewBox=\"0 0 8 8\" refX=\"6\" refY=\"4\" markerWidth=\"8\" "
          "markerHeight=\"8\" markerUnits=\"userSpaceOnUse\" orient=\"auto\">"
          "<path d=\"M0 0L8 4L0 8z\" fill=\"#1a1a1a\"/></marker>\n",
          out);
    /* The gradient's period is cell_width, so one path draws the stripes of a whole block set. */
    fprintf(out,
            "<linearGradient id=\"ranks\" gradientUnits=\"userSpaceOnUse\" x2=\"%d\" "
            "spreadMethod=\"repeat\">",
            layout->cell_width);
    double stripe_width = (layout->cell_width - GAP) / (double)layout->cell_width / rank_count;
    for (int edge = 0; edge < 2 * rank_count; edge++)
        fprintf(out, "<stop offset=\"%.4f\" stop-color=\"#%06x\"/>",
                (edge + edge % 2) * stripe_width / 2, interpolate_color(edge / 2, rank_count));
    fputs("</linearGradient></defs>\n", out);
}

static int get_row_top(const struct grid_layout *layout, int rank)
{
    return HEADER_HEIGHT + rank * layout->cell_height;
}

static int get_row_center(const struct grid_layout *layout, int rank)
{
    return get_row_top(layout, rank) + (layout->cell_height - GAP) / 2;
}

void draw_rank_labels(FILE *out, const struct grid_layout *layout, int x)
{
    int rank_count = layout->trace->simulation.rank_count;
    for (int rank = 0; rank < rank_count; rank++)
        fprintf(out,
                "<text x=\"%d\" y=\"%d\" font-size=\"12\" text-anchor=\"end\">rank %d</text>"
                "<circle cx=\"%d\" cy=\"%d\" r=\"5\" fill=\"#%06x\"/>\n",
                x + LABELS_WIDTH - 20, get_row_center(layout, rank) + 4, rank,
                x + LABELS_WIDTH - 11, get_row_center(layout, rank),
                layout->trace->simulation.kind == BCAST ? 0x888888
                                                        : interpolate_color(rank, rank_count));
}

void draw_arrows(FILE *out, const struct grid_layout *layout, int x, int round)
{
    const struct simulation *simulation = &layout->trace->simulation;
    const struct round_state *round_state = &layout->trace->rounds[round];
    bool is_dense = round_state->message_count > 40;
    fprintf(out, "<g stroke=\"#1a1a1a\" stroke-opacity=\"%s\" marker-end=\"url(#head)\">",
            is_dense ? ".3" : ".75");
    for (int i = 0; i < round_state->message_count; i++) {
        const struct message *message = &round_state->messages[i];
        double size_fraction = (double)min(message->block_count, simulation->block_count) /
                               (double)max(simulation->block_count, 1);
        fprintf(out, "<path d=\"M%d %dL%d %d\" stroke-width=\"%.1f\"/>", x + 3,
                get_row_center(layout, message->source), x + layout->arrows_width - 7,
                get_row_center(layout, message->dest), (is_dense ? 0.5 : 1) + 1.5 * size_fraction);
    }
    fputs("</g>\n", out);
}

/* Writes a rectangle as path data. `x` is relative to the enclosing SVG group. */
static void write_cell_path(FILE *out, const struct grid_layout *layout, int rank, int x)
{
    int width = layout->cell_width - GAP;
    fprintf(out, "M%d %dh%dv%dh-%dz", x, get_row_top(layout, rank), width,
            layout->cell_height - GAP, width);
}

static bool can_fit_text(const struct grid_layout *layout)
{
    return layout->cell_height >= 24 && layout->cell_width >= 36;
}

static void write_stripe_paths(FILE *out, const struct grid_layout *layout, int rank, int index,
                               uint64_t rank_mask)
{
    int rank_count = layout->trace->simulation.rank_count;
    double stripe_width = (layout->cell_width - GAP) / (double)rank_count;
    int text_height = can_fit_text(layout) ? 15 : 0;
    for (int first = 0, end; first < rank_count; first = end + 1) {
        for (end = first; end < rank_count && rank_mask >> end & 1;)
            end++;
        if (end == first)
            continue;
        /* With many ranks, stripe_width is too small to be visible. */
        double width = fmax((end - first) * stripe_width, MIN_STRIPE_WIDTH);
        double x = index * layout->cell_width +
                   fmin(first * stripe_width, rank_count * stripe_width - width);
        fprintf(out, "M%.5g %dh%.4gv%dh-%.4gz", x, get_row_top(layout, rank) + text_height, width,
                layout->cell_height - GAP - text_height, width);
    }
}

static void draw_cell(FILE *out, const struct grid_layout *layout, int rank, int index,
                      struct value value)
{
    const struct simulation *simulation = &layout->trace->simulation;
    int x = index * layout->cell_width, baseline = get_row_top(layout, rank) + 12;
    bool dark = false;
    if (!collective_is_reduction(simulation->kind)) {
        unsigned fill =
            simulation->kind == ALLTOALL
                ? interpolate_color(__builtin_ctzll(value.rank_mask), simulation->rank_count)
                : interpolate_color(value.block, simulation->block_count);
        fprintf(out, "<path fill=\"#%06x\" d=\"", fill);
        write_cell_path(out, layout, rank, x);
        fputs("\"/>", out);
        dark = is_dark(fill) && !value.is_dead;
        baseline = get_row_center(layout, rank) + 4;
    } else if (!can_fit_text(layout)) {
        return;
    }
    struct text_buffer text = format_cell(simulation->kind, value);
    int max_length = collective_is_reduction(simulation->kind) || simulation->kind == ALLTOALL
                         ? (int)strlen(text.text)
                         : 1 + (simulation->block_count > 10);
    if (6 * max_length + 2 > layout->cell_width - GAP)
        return;
    fprintf(out, "<text class=\"cell%s\" x=\"%d\" y=\"%d\">", dark ? " light" : "",
            x + (layout->cell_width - GAP) / 2, baseline);
    write_escaped_text(out, text.text);
    fputs("</text>", out);
}

/* Draws the cells of `block_set` whose value.is_dead equals `is_dead`. */
static void draw_layer(FILE *out, const struct grid_layout *layout,
                       const struct round_state *round_state, int block_set, bool is_dead)
{
    const struct simulation *simulation = &layout->trace->simulation;
    enum { BACKGROUND, STRIPES, CELLS };
    static const char *const opening_tags[] = {
        [BACKGROUND] = "<path fill=\"#fff\" stroke=\"#777\" stroke-width=\".6\" d=\"",
        [STRIPES] = "<path fill=\"url(#ranks)\" d=\"",
        [CELLS] = "",
    };
    fputs(is_dead ? "<g class=\"spent\">" : "<g>", out);
    for (int pass = collective_is_reduction(simulation->kind) ? BACKGROUND : CELLS; pass <= CELLS;
         pass++) {
        fputs(opening_tags[pass], out);
        for (int cell = 0; cell < simulation->rank_count * simulation->block_count; cell++) {
            int rank = cell / simulation->block_count, index = cell % simulation->block_count;
            struct value value =
                round_state->rank_values[rank][block_set * simulation->block_count + index];
            if (!value.rank_mask || value.is_dead != is_dead)
                continue;
            if (pass == BACKGROUND)
                write_cell_path(out, layout, rank, index * layout->cell_width);
            else if (pass == STRIPES)
                write_stripe_paths(out, layout, rank, index, value.rank_mask);
            else
                draw_cell(out, layout, rank, index, value);
        }
        fputs(pass == CELLS ? "</g>\n" : "\"/>", out);
    }
}

static void draw_block_set(FILE *out, const struct grid_layout *layout,
                           const struct round_state *round_state, int block_set)
{
    const struct simulation *simulation = &layout->trace->simulation;
    int count = simulation->block_count, width = count * layout->cell_width - GAP;
    fprintf(out, "<g transform=\"translate(%d)\"><path fill=\"#f3f3f3\" d=\"",
            layout->block_set_x[block_set]);
    for (int rank = 0; rank < simulation->rank_count; rank++)
        fprintf(out, "M0 %dh%dv%dH0z", get_row_top(layout, rank), width, layout->cell_height - GAP);
    fputs("\"/>", out);
    if (simulation->kind == ALLTOALL || block_set != BLOCK_SET_MAIN)
        fprintf(out, "<text class=\"index\" x=\"%d\" y=\"%d\">%s</text>", width / 2,
                HEADER_HEIGHT - 5, get_block_set_title(simulation->kind, block_set));
    else
        for (int index = 0; count > 1 && index < count; index += layout->cell_width < 16 ? 4 : 1)
            fprintf(out, "<text class=\"index\" x=\"%d\" y=\"%d\">%d</text>",
                    index * layout->cell_width + (layout->cell_width - GAP) / 2, HEADER_HEIGHT - 5,
                    index);
    if (shows_dead_values(layout))
        draw_layer(out, layout, round_state, block_set, true);
    draw_layer(out, layout, round_state, block_set, false);
    fputs("</g>\n", out);
}

static void draw_outlines(FILE *out, const struct grid_layout *layout,
                          const struct round_state *round_state, bool sent)
{
    const struct simulation *simulation = &layout->trace->simulation;
    fprintf(out, "<path fill=\"none\" stroke=\"#000\" stroke-width=\"%s\" d=\"",
            layout->cell_width < 24 ? "1.1" : "1.6");
    for (int i = 0; i < round_state->message_count; i++) {
        const struct message *message = &round_state->messages[i];
        int rank = sent ? message->source : message->dest;
        int step = sent ? message->send_step : message->receive_step;
        const struct compiled_schedule *compiled = &simulation->schedules[rank];
        for (int end = schedule_find_message_end(compiled, step); step < end; step++)
            for (int k = 0; k < compiled->steps[step].count; k++) {
                int slot = compiled->steps[step].first + k;
                write_cell_path(out, layout, rank,
                                layout->block_set_x[slot / simulation->block_count] +
                                    slot % simulation->block_count * layout->cell_width);
            }
    }
    fputs("\"/>", out);
}

static void draw_grid_elements(FILE *out, const struct grid_layout *layout, int x, int round,
                               bool before, const char *title)
{
    const struct schedule_trace *trace = layout->trace;
    fprintf(out,
            "<g transform=\"translate(%d)\"><text class=\"title\" x=\"%d\" y=\"20\" "
            "font-size=\"%d\">%s</text>",
            x, layout->grid_width / 2, layout->grid_width > 500 ? 24 : 15, title);
    for (int block_set = 0; block_set < BLOCK_SET_COUNT; block_set++)
        if (layout->block_set_x[block_set] >= 0)
            draw_block_set(out, layout, &trace->rounds[round - before], block_set);
    for (int rank = 0; trace->simulation.block_count == 0 && rank < trace->simulation.rank_count;
         rank++)
        fprintf(out, "<circle cx=\"%d\" cy=\"%d\" r=\"5\" fill=\"#%06x\"/>", layout->grid_width / 2,
                get_row_center(layout, rank),
                interpolate_color(rank, trace->simulation.rank_count));
    if (trace->simulation.block_count)
        draw_outlines(out, layout, &trace->rounds[round], before);
    fputs("</g>\n", out);
}

void draw_grid_after(FILE *out, const struct grid_layout *layout, int x, int round,
                     const char *title)
{
    draw_grid_elements(out, layout, x, round, false, title);
}

void draw_grid_before(FILE *out, const struct grid_layout *layout, int x, int round,
                      const char *title)
{
    draw_grid_elements(out, layout, x, round, true, title);
}
