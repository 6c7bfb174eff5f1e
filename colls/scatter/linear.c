/*
 * Linear scatter. Each block is sent once, directly from the root.
 *
 * The cost below holds for any p.
 *
 * Source: folklore.
 */
#include "mini_mpi_schedule.h"

static void build_linear_scatter(struct schedule *s);

const struct algorithm scatter_linear = {
    .collective = "scatter",
    .name = "linear",
    .idea = "the root sends to each rank in turn",
    .cost = "(p-1) α + (p-1)/p nβ",
    .build = build_linear_scatter,
};

static void build_linear_scatter(struct schedule *s)
{
    for (int distance = 1; distance < s->ranks; distance++) {
        int peer = wrap(s, s->root + distance);
        if (s->rank == s->root)
            send_to(s, peer, block(peer));
        if (s->rank == peer)
            receive_from(s, s->root, block(peer));
        end_round(s);
    }
}
