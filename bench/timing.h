/* Times one benchmark at one size. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "bench/benchmark.h"

struct measurement {
    double ns;                              /* for one operation */
    double distance_before, distance_after; /* see team_measure_core_distance */
};

/* Collective. Takes about `budget_ns`, or a few calls if those take longer. */
struct measurement measure_benchmark(const struct benchmark *benchmark, enum transfer_mode mode,
                                     int size, double budget_ns);

#endif
