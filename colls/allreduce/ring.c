/*
 * Ring allreduce: a ring reduce-scatter, then a ring allgather. It is bandwidth-optimal, but the
 * number of rounds grows linearly with p.
 *
 * The cost below holds for any p.
 *
 * Source: Patarasuk and Yuan, "Bandwidth Optimal All-reduce Algorithms for Clusters of
 * Workstations", JPDC 69(2), 2009.
 */
#include "mini_mpi_schedule.h"

static void build_ring_allreduce(struct schedule *s);

const struct algorithm allreduce_ring = {
    .collective = "allreduce",
    .name = "ring",
    .idea = "reduce-scatter round a ring, then allgather round it",
    .cost = "2 (p-1) α + (p-1)/p (2nβ + nγ)",
    .needs = NEEDS_COMMUTATIVE,
    .build = build_ring_allreduce,
};

static void build_ring_allreduce(struct schedule *s)
{
    cut_into(s, s->ranks);
    follow(s, "reduce_scatter", "ring");
    follow(s, "allgather", "ring");
}
