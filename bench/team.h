/*
 * The harness's synchronization, through shared memory. It makes no MPI call after team_open, so
 * its cost is the same under every implementation.
 */
#ifndef BENCH_TEAM_H
#define BENCH_TEAM_H

/* Collective. Pins each rank to a core if there are enough and the launcher has not done so. */
void team_open(void);

/* Whether there are more ranks than cores. */
bool team_is_oversubscribed(void);

/* A barrier that returns the maximum of `value` over all ranks. */
double team_reduce_max(double value);

/*
 * Collective. The one-way time in nanoseconds of a cache line between the first two cores, as
 * seen by rank 0; 0 if there is only one core or rank.
 */
double team_measure_core_distance(void);

/* Zero-initialized memory that all ranks map, for the baselines without MPI. */
enum { BASELINE_MEMORY_BYTES = 1 << 20 };
void *team_get_baseline_memory(void);

#endif
