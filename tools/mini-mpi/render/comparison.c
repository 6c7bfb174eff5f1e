/* Renders a comparison as a text table or as CSV. */
#include "tools/mini-mpi/render/comparison.h"

#include "colls/schedule/catalogue.h"
#include "tools/common/tool.h"

enum { MIN_COLUMN_WIDTH = 9 };

const char *format_comparison_title(const struct comparison *comparison)
{
    return format_text("%s, %d rank%s", collective_get_name(comparison->kind),
                       comparison->rank_count, get_plural_suffix(comparison->rank_count));
}

const char *format_cost_model(const struct comparison *comparison)
{
    struct cost_model model = comparison->cost_model;
    return format_text("α = %.3g µs, β = %.3g ns/B, γ = %.3g ns/B", model.alpha * 1e6,
                       model.beta * 1e9, model.gamma * 1e9);
}

static const char *format_microseconds(double seconds)
{
    double time = seconds * 1e6;
    return format_text("%.*f", time < 10 ? 2 : time < 100 ? 1 : 0, time);
}

static int get_column_width(const struct comparison *comparison, const struct series *series)
{
    return max(strlen(series->name),
               comparison->is_measured && series->algorithm ? 15 : MIN_COLUMN_WIDTH);
}

void write_comparison_text(FILE *out, const struct comparison *comparison)
{
    const struct series *first = comparison->series, *end = first + comparison->series_count;
    fprintf(out, "%s: microseconds per call, %s\n%s\n\n%9s", format_comparison_title(comparison),
            comparison->is_measured ? "measured (predicted)" : "predicted",
            format_cost_model(comparison), "n");
    for (const struct series *series = first; series < end; series++)
        fprintf(out, "  %*s", get_column_width(comparison, series), series->name);
    fputs("  fastest\n", out);
    for (int size_index = 0; size_index < comparison->size_count; size_index++) {
        const struct series *fastest = first;
        fprintf(out, "%9s", format_size(comparison->sizes[size_index]).text);
        for (const struct series *series = first; series < end; series++) {
            const char *cell = format_microseconds(series->predicted[size_index]);
            if (comparison->is_measured)
                cell = format_text(series->algorithm ? "%s (%s)" : "%s",
                                   format_microseconds(series->measured[size_index]), cell);
            fprintf(out, "  %*s", get_column_width(comparison, series), cell);
            if (comparison->is_measured
                    ? series->measured[size_index] < fastest->measured[size_index]
                    : series->predicted[size_index] < fastest->predicted[size_index])
                fastest = series;
        }
        fprintf(out, "  %s\n", fastest->name);
    }
    fputs("\nCounted from the schedules:\n", out);
    for (const struct series *series = first; series < end; series++)
        if (series->algorithm)
            fprintf(out, "  %-19s %s\n", series->name, format_cost(series->cost));
}

/* Spreadsheets evaluate a field that begins with = + - or @ as a formula, even if quoted. */
static void write_csv_field(FILE *out, const char *text)
{
    fputs(*text && strchr("=+-@\t\r", *text) ? "\"'" : "\"", out);
    for (; *text; text++)
        fprintf(out, *text == '"' ? "\"%c" : "%c", *text);
    fputc('"', out);
}

void write_comparison_csv(FILE *out, const struct comparison *comparison)
{
    fputs("collective,algorithm,ranks,bytes,measured_seconds,predicted_seconds\n", out);
    for (int i = 0; i < comparison->series_count; i++)
        for (int size_index = 0; size_index < comparison->size_count; size_index++) {
            const struct series *series = &comparison->series[i];
            fprintf(out, "%s,", collective_get_name(comparison->kind));
            write_csv_field(out, series->name);
            fprintf(out, ",%d,%lld,%s,%s\n", comparison->rank_count,
                    (long long)comparison->sizes[size_index],
                    comparison->is_measured ? format_text("%.6g", series->measured[size_index])
                                            : "",
                    series->algorithm ? format_text("%.6g", series->predicted[size_index]) : "");
        }
}
