/*
 * Pairwise-exchange reduce-scatter. Each block is sent once, directly to its owner, which combines
 * the blocks in order of arrival: from rank - 1 down to 0, then from p - 1 down.
 *
 * The cost below holds for any p.
 *
 * Source: Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in
 * MPICH", IJHPCA 19(1), 2005.
 */
#include "mini_mpi_schedule.h"

static void build_pairwise_reduce_scatter(struct schedule *s);

const struct algorithm reduce_scatter_pairwise = {
    .collective = "reduce_scatter",
    .name = "pairwise",
    .idea = "in round k, send its block k ranks ahead",
    .cost = "(p-1) α + (p-1)/p (nβ + nγ)",
    .needs = NEEDS_COMMUTATIVE,
    .build = build_pairwise_reduce_scatter,
};

static void build_pairwise_reduce_scatter(struct schedule *s)
{
    for (int k = 1; k < s->ranks; k++) {
        int destination = wrap(s, s->rank + k), source = wrap(s, s->rank - k);
        send_to(s, destination, block(destination));
        receive_and_combine(s, source, block(s->rank));
        end_round(s);
    }
}
