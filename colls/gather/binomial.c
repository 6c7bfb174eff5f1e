/*
 * Binomial-tree gather: the binomial scatter in reverse. Intermediate ranks hold other ranks'
 * blocks, whose sizes only the root knows in MPI_Gatherv.
 *
 * If p is not a power of two, let q = 2^⌊log p⌋. The cost is ⌈log p⌉ α + (p-1)/p nβ for
 * root 0, and for any root at most
 *
 *     ⌈log p⌉ α + (2q-1)/p nβ
 *
 * Source: Chan, Heimlich, Purkayastha and van de Geijn, "Collective Communication: Theory,
 * Practice, and Experience", Concurrency and Computation 19(13), 2007.
 */
#include "colls/schedule/tree.h"

static void build_binomial_gather(struct schedule *s);

const struct algorithm gather_binomial = {
    .collective = "gather",
    .name = "binomial",
    .idea = "merge ranges of blocks up a tree",
    .cost = "log p α + (p-1)/p nβ",
    .needs = NEEDS_EQUAL_BLOCKS,
    .build = build_binomial_gather,
};

static void build_binomial_gather(struct schedule *s)
{
    for (int width = 1; width < s->ranks; width *= 2) {
        struct tree_edge edge = tree_get_edge(s, width);
        if (s->rank == edge.child)
            send_to(s, edge.parent, edge.subtree);
        if (s->rank == edge.parent)
            receive_from(s, edge.child, edge.subtree);
        end_round(s);
    }
}
