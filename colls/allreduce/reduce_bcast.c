/*
 * Allreduce as a binomial reduce followed by a binomial broadcast. Most ranks are idle in most
 * rounds.
 *
 * For any p, the cost is ⌈log p⌉ (2α + 2nβ + nγ).
 *
 * Source: Rabenseifner, "Optimization of Collective Reduction Operations", ICCS 2004.
 */
#include "mini_mpi_schedule.h"

static void build_reduce_bcast_allreduce(struct schedule *s);

const struct algorithm allreduce_reduce_bcast = {
    .collective = "allreduce",
    .name = "reduce_bcast",
    .idea = "reduce to rank 0, then broadcast",
    .cost = "log p (2α + 2nβ + nγ)",
    .build = build_reduce_bcast_allreduce,
};

static void build_reduce_bcast_allreduce(struct schedule *s)
{
    follow(s, "reduce", "binomial");
    follow(s, "bcast", "binomial");
}
