/* Renders a schedule trace as one SVG figure: a panel per round, in rows that fit a 16:9 slide. */
#include <math.h>

#include "tools/common/tool.h"
#include "tools/mini-mpi/render/svg_grid.h"
#include "tools/mini-mpi/render/trace_output.h"

/* Above MAX_AREA the cells are illegible on a slide, so the middle rounds are omitted. */
enum { MAX_AREA = 3000 * 1700, MIN_PANELS = 6, MAX_PANELS = 20 };
enum { MARGIN = 20, ROW_GAP = 16, MIN_WIDTH = 880, MAX_SINGLE_ROW_WIDTH = 1250 };

/* Returns the number of panels per row that best fills a 16:9 slide. */
static int choose_column_count(int panel_count, int width, int height)
{
    if (panel_count * width <= MAX_SINGLE_ROW_WIDTH)
        return panel_count;
    int best_count = 1;
    double min_scale = INFINITY;
    for (int column_count = 1; column_count <= panel_count; column_count++) {
        double scale = fmax(column_count * width / 16.0,
                            (double)divide_up(panel_count, column_count) * height / 9);
        if (scale < min_scale) {
            min_scale = scale;
            best_count = column_count;
        }
    }
    return best_count;
}

static void write_text_line(FILE *out, double y, double font_size, const char *attributes,
                            const char *text)
{
    fprintf(out, "<text x=\"%d\" y=\"%.0f\" font-size=\"%.1f\" %s>", MARGIN, y, font_size,
            attributes);
    write_escaped_text(out, text);
    fputs("</text>\n", out);
}

void write_trace_svg(FILE *out, const struct schedule_trace *trace)
{
    struct grid_layout layout = compute_grid_layout(trace);
    int pitch_x = layout.arrows_width + layout.grid_width, pitch_y = layout.height + ROW_GAP;
    int panel_capacity = max(min(MAX_AREA / (pitch_x * pitch_y), MAX_PANELS), MIN_PANELS);
    int panel_count = trace->round_count < panel_capacity ? trace->round_count + 1
                                                          : max(panel_capacity * 3 / 5, MIN_PANELS);
    int skipped_count = trace->round_count + 1 - panel_count;
    int column_count = choose_column_count(panel_count, pitch_x, pitch_y);
    int width = max(2 * MARGIN + LABELS_WIDTH + column_count * pitch_x, MIN_WIDTH);
    double font_size = fmax(width / 100.0, 13); /* proportional to the figure's width */
    int top = (int)(4.5 * font_size), bottom = top + divide_up(panel_count, column_count) * pitch_y;
    int height = bottom + (int)(3.8 * font_size);

    const char *title = format_case_title(&trace->simulation),
               *idea = trace->simulation.algorithm->idea;
    fprintf(out, "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\"><title>", width,
            height);
    write_escaped_text(out, title);
    fprintf(out, "</title>\n<rect width=\"%d\" height=\"%d\" fill=\"#fff\"/>\n", width, height);
    draw_definitions(out, &layout);
    write_text_line(out, 2.2 * font_size, 1.7 * font_size, "font-weight=\"bold\"", title);
    write_text_line(out, 3.8 * font_size, 1.15 * font_size, "class=\"note\"", idea ? idea : "");

    for (int i = 0; i < panel_count; i++) {
        int ellipsis_index = skipped_count ? panel_count / 2 : panel_count;
        int round = i <= ellipsis_index ? i : i + skipped_count,
            x = LABELS_WIDTH + i % column_count * pitch_x;
        fprintf(out, "<g transform=\"translate(%d %d)\">\n", MARGIN,
                top + i / column_count * pitch_y);
        if (i % column_count == 0)
            draw_rank_labels(out, &layout, i == 0 ? layout.arrows_width : 0);
        if (i == ellipsis_index) {
            fprintf(out,
                    "<text class=\"note\" x=\"%d\" y=\"%d\" font-size=\"%.0f\" "
                    "text-anchor=\"middle\">rounds %d to %d …</text>",
                    x + pitch_x / 2, layout.height / 2 + HEADER_HEIGHT / 2,
                    fmin(font_size, pitch_x / 9.0), round, round + skipped_count);
        } else {
            draw_arrows(out, &layout, x, round);
            draw_grid_after(out, &layout, x + layout.arrows_width, round,
                            round ? format_text("round %d", round) : "start");
        }
        fputs("</g>\n", out);
    }
    write_text_line(out, bottom + 1.1 * font_size, 1.15 * font_size, "",
                    format_text("%s.  Time: %s", format_trace_totals(trace),
                                format_cost(trace->simulation.cost)));
    write_text_line(out, bottom + 2.7 * font_size, 0.9 * font_size, "class=\"note\"",
                    format_text("%s%s", format_grid_legend(&layout),
                                trace->simulation.block_count ? " Outlined: just received." : ""));
    fputs("</svg>\n", out);
}
