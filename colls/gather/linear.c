/*
 * Linear gather. Each block is sent once, directly to the root.
 *
 * The cost below holds for any p.
 *
 * Source: folklore.
 */
#include "mini_mpi_schedule.h"

static void build_linear_gather(struct schedule *s);

const struct algorithm gather_linear = {
    .collective = "gather",
    .name = "linear",
    .idea = "the root receives from each rank in turn",
    .cost = "(p-1) α + (p-1)/p nβ",
    .build = build_linear_gather,
};

static void build_linear_gather(struct schedule *s)
{
    for (int distance = 1; distance < s->ranks; distance++) {
        int peer = wrap(s, s->root + distance);
        if (s->rank == s->root)
            receive_from(s, peer, block(peer));
        if (s->rank == peer)
            send_to(s, s->root, block(peer));
        end_round(s);
    }
}
