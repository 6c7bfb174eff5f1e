/*
 * Linear reduce. The root combines the lower ranks in descending order and then the higher ranks in
 * ascending order, which preserves the operand order.
 *
 * The cost below holds for any p.
 *
 * Source: folklore.
 */
#include "mini_mpi_schedule.h"

static void build_linear_reduce(struct schedule *s);

const struct algorithm reduce_linear = {
    .collective = "reduce",
    .name = "linear",
    .idea = "the root combines each rank in turn",
    .cost = "(p-1) (α + nβ + nγ)",
    .build = build_linear_reduce,
};

static void build_linear_reduce(struct schedule *s)
{
    for (int k = 1; k < s->ranks; k++) {
        int peer = k <= s->root ? s->root - k : k;
        if (s->rank == peer)
            send_to(s, s->root, all_blocks(s));
        if (s->rank == s->root)
            receive_and_combine(s, peer, all_blocks(s));
        end_round(s);
    }
}
