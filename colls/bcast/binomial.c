/*
 * Binomial-tree broadcast. The number of ranks that have the data doubles in each round. The number
 * of rounds is optimal, but each round transfers all of the data.
 *
 * For any p, the cost is ⌈log p⌉ (α + nβ).
 *
 * Source: Chan, Heimlich, Purkayastha and van de Geijn, "Collective Communication: Theory,
 * Practice, and Experience", Concurrency and Computation 19(13), 2007.
 */
#include "colls/schedule/tree.h"

static void build_binomial_bcast(struct schedule *s);

const struct algorithm bcast_binomial = {
    .collective = "bcast",
    .name = "binomial",
    .idea = "every rank that has the data passes it on",
    .cost = "log p (α + nβ)",
    .build = build_binomial_bcast,
};

static void build_binomial_bcast(struct schedule *s)
{
    for (int width = tree_get_top_width(s); width >= 1; width /= 2) {
        struct tree_edge edge = tree_get_edge(s, width);
        if (s->rank == edge.parent)
            send_to(s, edge.child, all_blocks(s));
        if (s->rank == edge.child)
            receive_from(s, edge.parent, all_blocks(s));
        end_round(s);
    }
}
