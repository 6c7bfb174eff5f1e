/*
 * Rabenseifner's allreduce with an alltoall as its reduce-scatter. Rank i receives block i from
 * every rank and reduces them locally, which preserves the operand order. The default algorithm,
 * colls/shared/reduce.c, partitions the work the same way, but without messages.
 *
 * The cost below holds for any p.
 *
 * Source: the split is that of Rabenseifner, "Optimization of Collective Reduction Operations",
 * ICCS 2004. The name is SimGrid's.
 */
#include "mini_mpi_schedule.h"

static void build_rab2_allreduce(struct schedule *s);

const struct algorithm allreduce_rab2 = {
    .collective = "allreduce",
    .name = "rab2",
    .idea = "alltoall of blocks, local reduction, allgather",
    .cost = "2 (p-1) α + (p-1)/p (2nβ + nγ)",
    .build = build_rab2_allreduce,
};

static void build_rab2_allreduce(struct schedule *s)
{
    cut_into(s, s->ranks);
    for (int k = 1; k < s->ranks; k++)
        send_to(s, wrap(s, s->rank + k), block(wrap(s, s->rank + k)));
    for (int below = s->rank - 1; below >= 0; below--)
        receive_and_combine(s, below, block(s->rank));
    for (int above = s->rank + 1; above < s->ranks; above++)
        receive_and_combine(s, above, block(s->rank));
    end_round(s);
    follow(s, "allgather", "ring");
}
