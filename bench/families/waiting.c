/* The CPU time that a rank uses per second while it waits in a receive. */
#include "bench/benchmark.h"

#include <time.h>
#include <unistd.h>

static double measure_wait_cost(struct trial *trial, double budget_ns)
{
    require_condition(trial->rank_count >= 2, "waiting requires at least 2 ranks");
    double start = get_time_ns();
    clock_t used = clock();
    if (trial->rank == 1)
        usleep((useconds_t)(budget_ns / 1e3));
    signal_rank(trial, 1, 0);
    double used_ns = (double)(clock() - used + 1) * 1e9 / CLOCKS_PER_SEC; /* rounded up */
    return used_ns / (get_time_ns() - start) * 1e9;
}

const struct benchmark waiting_benchmarks[] = {
    {"waiting", .measure = measure_wait_cost},
    {0},
};
