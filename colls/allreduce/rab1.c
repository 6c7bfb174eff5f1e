/*
 * Rabenseifner's allreduce. A recursive-halving reduce-scatter leaves each rank with one block of
 * the result, and a recursive-doubling allgather distributes the blocks. It sends as few bytes as
 * the ring, in 2 log p rounds.
 *
 * If p is not a power of two, one extra round before and one after serve the ranks outside the
 * hypercube of q = 2^⌊log p⌋ ranks, and the cost is
 *
 *     (2 log q + 2) α + (1 + (q-1)/q) (2nβ + nγ)
 *
 * Source: Rabenseifner, "Optimization of Collective Reduction Operations", ICCS 2004.
 */
#include "colls/schedule/hypercube.h"

static void build_rab1_allreduce(struct schedule *s);

const struct algorithm allreduce_rab1 = {
    .collective = "allreduce",
    .name = "rab1",
    .idea = "recursive halving, then allgather by doubling",
    .cost = "2 log p α + (p-1)/p (2nβ + nγ)",
    .needs = NEEDS_COMMUTATIVE,
    .build = build_rab1_allreduce,
};

static void build_rab1_allreduce(struct schedule *s)
{
    struct hypercube cube = make_hypercube(s);
    cut_into(s, cube.pof2);
    hypercube_fold_in(s, cube);
    run_recursive_halving(s, cube);
    run_recursive_doubling(s, cube);
    hypercube_fold_out(s, cube, all_blocks(s));
}
