/*
 * Recursive-doubling allreduce. Partners exchange their whole vectors and both combine them. It has
 * the fewest rounds and the most redundant work, so it suits short vectors.
 *
 * If p is not a power of two, one extra round before and one after serve the ranks outside the
 * hypercube of q = 2^⌊log p⌋ ranks, and the cost is
 *
 *     (log q + 2) (α + nβ) + (log q + 1) nγ
 *
 * Source: Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in
 * MPICH", IJHPCA 19(1), 2005.
 */
#include "colls/schedule/hypercube.h"

static void build_recursive_doubling_allreduce(struct schedule *s);

const struct algorithm allreduce_recursive_doubling = {
    .collective = "allreduce",
    .name = "recursive_doubling",
    .idea = "swap and combine everything at distance 1, 2, 4...",
    .cost = "log p (α + nβ + nγ)",
    .build = build_recursive_doubling_allreduce,
};

static void build_recursive_doubling_allreduce(struct schedule *s)
{
    struct hypercube cube = make_hypercube(s);
    hypercube_fold_in(s, cube);
    for (int distance = 1; distance < cube.pof2; distance *= 2) {
        if (cube.newrank >= 0) {
            send_to(s, hypercube_get_partner(cube, distance), all_blocks(s));
            receive_and_combine(s, hypercube_get_partner(cube, distance), all_blocks(s));
        }
        end_round(s);
    }
    hypercube_fold_out(s, cube, all_blocks(s));
}
