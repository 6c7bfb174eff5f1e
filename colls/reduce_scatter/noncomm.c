/*
 * Recursive halving for noncommutative operations: taking the nearest partner first preserves the
 * operand order. That alone would leave rank 001 with block 100, so the blocks are permuted by bit
 * reversal: 0 4 2 6 1 5 3 7.
 *
 * If p is not a power of two, one extra round before and one after serve the ranks outside the
 * hypercube of q = 2^⌊log p⌋ ranks, and the cost is at most
 *
 *     (log q + 2) α + (p+2q-1)/p (nβ + nγ)
 *
 * Source: Träff, "An Improved Algorithm for (Non-commutative) Reduce-Scatter with an Application",
 * EuroPVM/MPI 2005.
 */
#include "colls/schedule/hypercube.h"

static void build_noncomm_reduce_scatter(struct schedule *s);

const struct algorithm reduce_scatter_noncomm = {
    .collective = "reduce_scatter",
    .name = "noncomm",
    .idea = "halve the blocks in bit-reversed order, nearest partner first",
    .cost = "log p α + (p-1)/p (nβ + nγ)",
    .build = build_noncomm_reduce_scatter,
};

static void build_noncomm_reduce_scatter(struct schedule *s)
{
    struct hypercube cube = make_hypercube(s);
    hypercube_fold_in(s, cube);
    for (int distance = 1; distance < cube.pof2; distance *= 2) {
        int half = cube.pof2 / (2 * distance);
        if (cube.newrank >= 0) {
            int partner = hypercube_get_partner(cube, distance);
            int first_kept = hypercube_reverse_bits(cube, cube.newrank) & -half,
                first_sent = first_kept ^ half;
            for (int i = 0; i < half; i++) {
                send_to(
                    s, partner,
                    hypercube_get_blocks(s, cube, hypercube_reverse_bits(cube, first_sent + i), 1));
                receive_and_combine(
                    s, partner,
                    hypercube_get_blocks(s, cube, hypercube_reverse_bits(cube, first_kept + i), 1));
            }
        }
        end_round(s);
    }
    hypercube_fold_out(s, cube, block(s->rank | 1));
}
