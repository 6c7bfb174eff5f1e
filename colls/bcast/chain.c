/*
 * Pipelined chain broadcast. A rank forwards one block while it receives the next. With k blocks
 * the last rank finishes after p - 2 + k rounds of α + nβ/k: more blocks amortize the length of
 * the chain, but each costs α. Here k is 2p, which keeps the β term below 1.5 nβ.
 *
 * The cost below holds for any p.
 *
 * Source: folklore.
 */
#include "mini_mpi_schedule.h"

static void build_chain_bcast(struct schedule *s);

const struct algorithm bcast_chain = {
    .collective = "bcast",
    .name = "chain",
    .idea = "pipeline 2p blocks along a chain of ranks",
    .cost = "(3p-2) (α + nβ/2p)",
    .build = build_chain_bcast,
};

static void build_chain_bcast(struct schedule *s)
{
    cut_into(s, 2 * s->ranks);
    int position = wrap(s, s->rank - s->root);
    for (int index = 0; index <= s->blocks; index++) {
        if (position > 0 && index < s->blocks)
            receive_from(s, wrap(s, s->rank - 1), block(index));
        if (position < s->ranks - 1 && index > 0)
            send_to(s, wrap(s, s->rank + 1), block(index - 1));
        end_round(s);
    }
}
