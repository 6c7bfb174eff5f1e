/*
 * Linear broadcast. The root sends the data to every other rank, while the ranks that already have
 * it are idle.
 *
 * The cost below holds for any p.
 *
 * Source: folklore.
 */
#include "mini_mpi_schedule.h"

static void build_linear_bcast(struct schedule *s);

const struct algorithm bcast_linear = {
    .collective = "bcast",
    .name = "linear",
    .idea = "the root sends to each rank in turn",
    .cost = "(p-1) (α + nβ)",
    .build = build_linear_bcast,
};

static void build_linear_bcast(struct schedule *s)
{
    for (int distance = 1; distance < s->ranks; distance++) {
        int peer = wrap(s, s->root + distance);
        if (s->rank == s->root)
            send_to(s, peer, all_blocks(s));
        if (s->rank == peer)
            receive_from(s, s->root, all_blocks(s));
        end_round(s);
    }
}
