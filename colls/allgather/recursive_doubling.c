/*
 * Recursive-doubling allgather. Partners exchange all the blocks that they have, so the number of
 * blocks doubles in each round.
 *
 * If p is not a power of two, one extra round before and one after serve the ranks outside the
 * hypercube of q = 2^⌊log p⌋ ranks, and the cost is at most
 *
 *     (log q + 2) α + (p+2q-2)/p nβ
 *
 * Source: Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in
 * MPICH", IJHPCA 19(1), 2005.
 */
#include "colls/schedule/hypercube.h"

static void build_recursive_doubling_allgather(struct schedule *s);

const struct algorithm allgather_recursive_doubling = {
    .collective = "allgather",
    .name = "recursive_doubling",
    .idea = "exchange all held blocks at distance 1, 2, 4...",
    .cost = "log p α + (p-1)/p nβ",
    .build = build_recursive_doubling_allgather,
};

void run_recursive_doubling(struct schedule *s, struct hypercube cube)
{
    for (int distance = 1; distance < cube.pof2; distance *= 2) {
        if (cube.newrank >= 0) {
            int partner = hypercube_get_partner(cube, distance);
            send_to(s, partner, hypercube_get_blocks(s, cube, cube.newrank, distance));
            receive_from(s, partner,
                         hypercube_get_blocks(s, cube, cube.newrank ^ distance, distance));
        }
        end_round(s);
    }
}

static void build_recursive_doubling_allgather(struct schedule *s)
{
    struct hypercube cube = make_hypercube(s);
    struct span odd_block = block(s->rank | 1);
    if (cube.newrank < 0)
        send_to(s, cube.fold_partner, odd_block);
    else if (cube.fold_partner >= 0)
        receive_from(s, cube.fold_partner, odd_block);
    end_round(s);

    run_recursive_doubling(s, cube);

    if (cube.newrank < 0) {
        receive_from(s, cube.fold_partner, get_blocks_before(odd_block));
        receive_from(s, cube.fold_partner, get_blocks_after(s, odd_block));
    } else if (cube.fold_partner >= 0) {
        send_to(s, cube.fold_partner, get_blocks_before(odd_block));
        send_to(s, cube.fold_partner, get_blocks_after(s, odd_block));
    }
    end_round(s);
}
