/*
 * Dissemination barrier. In round k a rank signals the rank 2^k ahead, so the number of ranks that
 * it has synchronized with, directly or transitively, doubles.
 *
 * For any p, the cost is ⌈log p⌉ α.
 *
 * Source: Hensgen, Finkel and Manber, "Two Algorithms for Barrier Synchronization", International
 * Journal of Parallel Programming 17(1), 1988.
 */
#include "mini_mpi_schedule.h"

static void build_dissemination_barrier(struct schedule *s);

const struct algorithm barrier_dissemination = {
    .collective = "barrier",
    .name = "dissemination",
    .idea = "signal the ranks 1, 2, 4... ahead",
    .cost = "log p α",
    .build = build_dissemination_barrier,
};

static void build_dissemination_barrier(struct schedule *s)
{
    for (int distance = 1; distance < s->ranks; distance *= 2) {
        send_to(s, wrap(s, s->rank + distance), no_blocks());
        receive_from(s, wrap(s, s->rank - distance), no_blocks());
        end_round(s);
    }
}
