/*
 * Pairwise-exchange alltoall. Each block is sent once, directly to its destination. In each round
 * every rank sends one block and receives one.
 *
 * The cost below holds for any p.
 *
 * Source: Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in
 * MPICH", IJHPCA 19(1), 2005.
 */
#include "mini_mpi_schedule.h"

static void build_pairwise_alltoall(struct schedule *s);

const struct algorithm alltoall_pairwise = {
    .collective = "alltoall",
    .name = "pairwise",
    .idea = "in round k, send k ranks ahead",
    .cost = "(p-1) α + (p-1)/p nβ",
    .build = build_pairwise_alltoall,
};

static void build_pairwise_alltoall(struct schedule *s)
{
    copy_blocks(s, outgoing(s->rank), incoming(s->rank));
    for (int k = 1; k < s->ranks; k++) {
        int destination = wrap(s, s->rank + k), source = wrap(s, s->rank - k);
        send_to(s, destination, outgoing(destination));
        receive_from(s, source, incoming(source));
        end_round(s);
    }
}
