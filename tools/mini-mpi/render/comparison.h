/* The measured and predicted times of one collective's algorithms, by data size. */
#pragma once

#include "tools/mini-mpi/render/format.h"

enum { MAX_SIZES = 24, MAX_SERIES = 12 };

/* One algorithm's times in seconds, indexed like comparison.sizes. */
struct series {
    const char *name;
    const struct algorithm *algorithm; /* null for `shared`, which has no prediction */
    struct cost cost;
    double measured[MAX_SIZES], predicted[MAX_SIZES];
};

struct comparison {
    enum collective_kind kind;
    int rank_count;
    bool is_measured;
    struct cost_model cost_model;
    int size_count, series_count;
    int64_t sizes[MAX_SIZES]; /* total bytes of all blocks */
    struct series series[MAX_SERIES];
};

const char *format_comparison_title(const struct comparison *comparison);
const char *format_cost_model(const struct comparison *comparison);

void write_comparison_text(FILE *out, const struct comparison *comparison);
void write_comparison_csv(FILE *out, const struct comparison *comparison);
void write_comparison_svg(FILE *out, const struct comparison *comparison);
