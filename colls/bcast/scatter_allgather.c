/*
 * Van de Geijn's broadcast for long messages. Every rank receives one block by a binomial scatter
 * and the rest by a ring allgather, so the β term stays below 2nβ when p is a power of two.
 *
 * For any p, the cost is that of scatter/binomial.c plus that of allgather/ring.c.
 *
 * Source: Chan, Heimlich, Purkayastha and van de Geijn, "Collective Communication: Theory,
 * Practice, and Experience", Concurrency and Computation 19(13), 2007.
 */
#include "mini_mpi_schedule.h"

static void build_scatter_allgather_bcast(struct schedule *s);

const struct algorithm bcast_scatter_allgather = {
    .collective = "bcast",
    .name = "scatter_allgather",
    .idea = "scatter the data, then allgather it",
    .cost = "(log p + p-1) α + 2 (p-1)/p nβ",
    .build = build_scatter_allgather_bcast,
};

static void build_scatter_allgather_bcast(struct schedule *s)
{
    cut_into(s, s->ranks);
    follow(s, "scatter", "binomial");
    follow(s, "allgather", "ring");
}
