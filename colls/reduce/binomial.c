/*
 * Binomial-tree reduce: the binomial broadcast in reverse. Adjacent groups of ranks merge, so the
 * operands stay in rank order, and for every root they form the default algorithm's reduction tree.
 *
 * For any p, the cost is ⌈log p⌉ (α + nβ + nγ).
 *
 * Source: Chan, Heimlich, Purkayastha and van de Geijn, "Collective Communication: Theory,
 * Practice, and Experience", Concurrency and Computation 19(13), 2007.
 */
#include "colls/schedule/tree.h"

static void build_binomial_reduce(struct schedule *s);

const struct algorithm reduce_binomial = {
    .collective = "reduce",
    .name = "binomial",
    .idea = "combine pairs of ranks, then pairs of pairs",
    .cost = "log p (α + nβ + nγ)",
    .build = build_binomial_reduce,
};

static void build_binomial_reduce(struct schedule *s)
{
    for (int width = 1; width < s->ranks; width *= 2) {
        struct tree_edge edge = tree_get_edge(s, width);
        if (s->rank == edge.child)
            send_to(s, edge.parent, all_blocks(s));
        if (s->rank == edge.parent)
            receive_and_combine(s, edge.child, all_blocks(s));
        end_round(s);
    }
}
