/*
 * Recursive-halving reduce-scatter. A rank sends its partner the half of its blocks that the
 * partner's subcube owns, and continues with the other half. The first partners are p/2 apart, so
 * the operation must be commutative.
 *
 * If p is not a power of two, one extra round before and one after serve the ranks outside the
 * hypercube of q = 2^⌊log p⌋ ranks, and the cost is at most
 *
 *     (log q + 2) α + (p+2q-1)/p (nβ + nγ)
 *
 * Source: Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in
 * MPICH", IJHPCA 19(1), 2005.
 */
#include "colls/schedule/hypercube.h"

static void build_recursive_halving_reduce_scatter(struct schedule *s);

const struct algorithm reduce_scatter_recursive_halving = {
    .collective = "reduce_scatter",
    .name = "recursive_halving",
    .idea = "swap halves at distance p/2, p/4...",
    .cost = "log p α + (p-1)/p (nβ + nγ)",
    .needs = NEEDS_COMMUTATIVE,
    .build = build_recursive_halving_reduce_scatter,
};

void run_recursive_halving(struct schedule *s, struct hypercube cube)
{
    for (int distance = cube.pof2 / 2; distance >= 1; distance /= 2) {
        if (cube.newrank >= 0) {
            int partner = hypercube_get_partner(cube, distance);
            send_to(s, partner, hypercube_get_blocks(s, cube, cube.newrank ^ distance, distance));
            receive_and_combine(s, partner, hypercube_get_blocks(s, cube, cube.newrank, distance));
        }
        end_round(s);
    }
}

static void build_recursive_halving_reduce_scatter(struct schedule *s)
{
    struct hypercube cube = make_hypercube(s);
    hypercube_fold_in(s, cube);
    run_recursive_halving(s, cube);
    hypercube_fold_out(s, cube, block(s->rank | 1));
}
