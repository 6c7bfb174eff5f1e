/* Renders a comparison as a log-log SVG plot, with a color and a marker for each algorithm. */
#include <math.h>

#include "tools/mini-mpi/render/comparison.h"

enum { WIDTH = 960, HEIGHT = 540, LEFT = 80, RIGHT = 720, TOP = 80, BOTTOM = 470 };

/* The Okabe-Ito palette, which is distinguishable with color vision deficiency. */
static const char *const colors[] = {"#000",    "#0072b2", "#d55e00", "#009e73",
                                     "#cc79a7", "#e69f00", "#56b4e9"};
/* The markers are unfilled, because the curves of algorithms with equal cost coincide. */
static const char *const markers[] = {"m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
                                      "m-4-4h8v8h-8z",
                                      "m0-5l5 9h-10z",
                                      "m0-5l5 5l-5 5l-5-5z",
                                      "m0 5l5-9h-10z",
                                      "m-6-6l12 12m0-12l-12 12"};

struct axes {
    const struct comparison *comparison;
    int min_exponent, max_exponent; /* the y range, as log10 of seconds */
};

/* Clamps `seconds` to 1 ps: a model with α = 0 can predict 0, whose logarithm is undefined. */
static double compute_log_time(double seconds)
{
    return log10(fmax(seconds, 1e-12));
}

static struct axes compute_axes(const struct comparison *comparison)
{
    double low = INFINITY, high = -INFINITY;
    for (int i = 0; i < comparison->series_count; i++)
        for (int size_index = 0; size_index < comparison->size_count; size_index++) {
            const struct series *series = &comparison->series[i];
            double measured =
                comparison->is_measured ? compute_log_time(series->measured[size_index]) : NAN;
            double predicted =
                series->algorithm ? compute_log_time(series->predicted[size_index]) : NAN;
            low = fmin(low, fmin(measured, predicted));
            high = fmax(high, fmax(measured, predicted));
        }
    return (struct axes){comparison, (int)floor(low), (int)floor(high) + 1};
}

static double get_plot_x(const struct axes *axes, int size_index)
{
    return LEFT + (RIGHT - LEFT) * (size_index + 0.5) / axes->comparison->size_count;
}

static double get_plot_y(const struct axes *axes, double exponent)
{
    return BOTTOM - (BOTTOM - TOP) * (exponent - axes->min_exponent) /
                        (axes->max_exponent - axes->min_exponent);
}

static void draw_axes(FILE *out, const struct axes *axes)
{
    static const char *const units[] = {"ps", "ns", "µs", "ms", "s"};
    for (int exponent = axes->min_exponent; exponent <= axes->max_exponent; exponent++) {
        int unit = min((exponent + 12) / 3, LENGTH(units) - 1);
        double y = get_plot_y(axes, exponent);
        fprintf(out,
                "<path d=\"M%d %.1fH%d\" stroke=\"#ddd\"/>"
                "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g %s</text>\n",
                LEFT, y, RIGHT, LEFT - 8, y + 5, pow(10, exponent + 12 - 3 * unit), units[unit]);
    }
    int count = axes->comparison->size_count;
    for (int size_index = 0; size_index < count; size_index += 1 + count / 10)
        fprintf(out,
                "<path d=\"M%.1f %dv6\" stroke=\"#555\"/>"
                "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
                get_plot_x(axes, size_index), BOTTOM, get_plot_x(axes, size_index), BOTTOM + 22,
                format_size(axes->comparison->sizes[size_index]).text);
    fprintf(out,
            "<path d=\"M%d %dV%dH%d\" fill=\"none\" stroke=\"#555\"/>"
            "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">n, the size of all blocks "
            "together</text>\n",
            LEFT, TOP, BOTTOM, RIGHT, (LEFT + RIGHT) / 2, BOTTOM + 48);
}

static void draw_line(FILE *out, const struct axes *axes, const double *times, const char *style,
                      const char *marker)
{
    int count = axes->comparison->size_count;
    fprintf(out, "<polyline %s points=\"", style);
    for (int size_index = 0; size_index < count; size_index++)
        fprintf(out, "%.1f,%.1f ", get_plot_x(axes, size_index),
                get_plot_y(axes, compute_log_time(times[size_index])));
    fputs("\"/>\n", out);
    for (int size_index = 0; marker && size_index < count; size_index++)
        fprintf(out, "<path d=\"M%.1f %.1f%s\"/>", get_plot_x(axes, size_index),
                get_plot_y(axes, compute_log_time(times[size_index])), marker);
}

static void draw_series(FILE *out, const struct axes *axes, int index)
{
    const struct comparison *comparison = axes->comparison;
    const struct series *series = &comparison->series[index];
    int style_index = index + !comparison->is_measured; /* skips the style of `shared` */
    const char *color = colors[style_index % LENGTH(colors)],
               *marker = markers[style_index % LENGTH(markers)];
    fprintf(out, "<g stroke=\"%s\" stroke-width=\"1.5\" fill=\"none\">", color);
    draw_line(out, axes, comparison->is_measured ? series->measured : series->predicted,
              "stroke-width=\"2\"", marker);
    if (comparison->is_measured && series->algorithm)
        draw_line(out, axes, series->predicted, "stroke-dasharray=\"5 4\"", nullptr);
    int y = TOP + 10 + 26 * index;
    fprintf(out,
            "<path d=\"M%d %dh36\" stroke-width=\"2\"/><path d=\"M%d %d%s\"/></g>"
            "<text x=\"%d\" y=\"%d\">",
            RIGHT + 20, y, RIGHT + 38, y, marker, RIGHT + 64, y + 5);
    write_escaped_text(out, series->name);
    fputs("</text>\n", out);
}

void write_comparison_svg(FILE *out, const struct comparison *comparison)
{
    const char *title = format_comparison_title(comparison);
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" font-size=\"14\" "
            "font-family=\"Helvetica,Arial,sans-serif\"><title>%s</title>\n"
            "<rect width=\"%d\" height=\"%d\" fill=\"#fff\"/>\n"
            "<text x=\"20\" y=\"32\" font-size=\"22\" font-weight=\"bold\">%s: time per call</text>"
            "<text x=\"20\" y=\"56\" fill=\"#444\">%s for %s</text>\n",
            WIDTH, HEIGHT, title, WIDTH, HEIGHT, title,
            comparison->is_measured ? "Solid: measured. Dashed: predicted" : "Predicted",
            format_cost_model(comparison));
    struct axes axes = compute_axes(comparison);
    draw_axes(out, &axes);
    for (int i = 0; i < comparison->series_count; i++)
        draw_series(out, &axes, i);
    fputs("</svg>\n", out);
}
