/*
 * Ring allgather. In each round a rank sends to rank + 1 the block that it last received from rank
 * - 1. It communicates with two neighbors only, and receives no byte twice.
 *
 * The cost below holds for any p.
 *
 * Source: Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in
 * MPICH", IJHPCA 19(1), 2005.
 */
#include "mini_mpi_schedule.h"

static void build_ring_allgather(struct schedule *s);

const struct algorithm allgather_ring = {
    .collective = "allgather",
    .name = "ring",
    .idea = "pass each block round a ring",
    .cost = "(p-1) α + (p-1)/p nβ",
    .build = build_ring_allgather,
};

static void build_ring_allgather(struct schedule *s)
{
    for (int k = 0; k < s->ranks - 1; k++) {
        send_to(s, wrap(s, s->rank + 1), block(wrap(s, s->rank - k)));
        receive_from(s, wrap(s, s->rank - 1), block(wrap(s, s->rank - k - 1)));
        end_round(s);
    }
}
