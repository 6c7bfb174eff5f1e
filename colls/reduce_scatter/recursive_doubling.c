/*
 * Recursive-doubling reduce-scatter. A rank sends every block except those of its own group, which
 * doubles in each round. Adjacent groups merge, so the operands stay in rank order, but each round
 * transfers nearly the whole vector.
 *
 * If p is not a power of two, one extra round before and one after serve the ranks outside the
 * hypercube of q = 2^⌊log p⌋ ranks, and the cost is at most
 *
 *     (log q + 2) α + (log q + 1) (nβ + nγ)
 *
 * Source: Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in
 * MPICH", IJHPCA 19(1), 2005.
 */
#include "colls/schedule/hypercube.h"

static void build_recursive_doubling_reduce_scatter(struct schedule *s);

const struct algorithm reduce_scatter_recursive_doubling = {
    .collective = "reduce_scatter",
    .name = "recursive_doubling",
    .idea = "exchange other groups' blocks at distance 1, 2, 4...",
    .cost = "log p α + (log p - (p-1)/p) (nβ + nγ)",
    .build = build_recursive_doubling_reduce_scatter,
};

static void build_recursive_doubling_reduce_scatter(struct schedule *s)
{
    struct hypercube cube = make_hypercube(s);
    hypercube_fold_in(s, cube);
    for (int distance = 1; distance < cube.pof2; distance *= 2) {
        if (cube.newrank >= 0) {
            int partner = hypercube_get_partner(cube, distance);
            struct span own_group = hypercube_get_blocks(s, cube, cube.newrank, distance);
            struct span partner_group =
                hypercube_get_blocks(s, cube, cube.newrank ^ distance, distance);
            send_to(s, partner, get_blocks_before(own_group));
            send_to(s, partner, get_blocks_after(s, own_group));
            receive_and_combine(s, partner, get_blocks_before(partner_group));
            receive_and_combine(s, partner, get_blocks_after(s, partner_group));
        }
        end_round(s);
    }
    hypercube_fold_out(s, cube, block(s->rank | 1));
}
