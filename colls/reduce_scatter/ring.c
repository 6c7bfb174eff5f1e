/*
 * Ring reduce-scatter. Block i starts at rank i + 1, is combined with each rank's contribution as
 * it moves along the ring, and is complete at rank i.
 *
 * The cost below holds for any p.
 *
 * Source: Patarasuk and Yuan, "Bandwidth Optimal All-reduce Algorithms for Clusters of
 * Workstations", JPDC 69(2), 2009.
 */
#include "mini_mpi_schedule.h"

static void build_ring_reduce_scatter(struct schedule *s);

const struct algorithm reduce_scatter_ring = {
    .collective = "reduce_scatter",
    .name = "ring",
    .idea = "pass each block round a ring, adding to it",
    .cost = "(p-1) α + (p-1)/p (nβ + nγ)",
    .needs = NEEDS_COMMUTATIVE,
    .build = build_ring_reduce_scatter,
};

static void build_ring_reduce_scatter(struct schedule *s)
{
    for (int k = 1; k < s->ranks; k++) {
        send_to(s, wrap(s, s->rank + 1), block(wrap(s, s->rank - k)));
        receive_and_combine(s, wrap(s, s->rank - 1), block(wrap(s, s->rank - k - 1)));
        end_round(s);
    }
}
