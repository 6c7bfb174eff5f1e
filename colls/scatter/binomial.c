/*
 * Binomial-tree scatter. A rank sends half of its blocks to the leader of the ranks that own them,
 * and both recurse on their halves. The root sends the same bytes as in a linear scatter, in log p
 * messages. Intermediate ranks hold other ranks' blocks, whose sizes only the root knows in
 * MPI_Scatterv.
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

static void build_binomial_scatter(struct schedule *s);

const struct algorithm scatter_binomial = {
    .collective = "scatter",
    .name = "binomial",
    .idea = "hand half of the blocks down a tree",
    .cost = "log p α + (p-1)/p nβ",
    .needs = NEEDS_EQUAL_BLOCKS,
    .build = build_binomial_scatter,
};

static void build_binomial_scatter(struct schedule *s)
{
    for (int width = tree_get_top_width(s); width >= 1; width /= 2) {
        struct tree_edge edge = tree_get_edge(s, width);
        if (s->rank == edge.parent)
            send_to(s, edge.child, edge.subtree);
        if (s->rank == edge.child)
            receive_from(s, edge.parent, edge.subtree);
        end_round(s);
    }
}
