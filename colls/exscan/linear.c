/*
 * Linear exclusive scan. A rank's result is the prefix that it receives, but the prefix that it
 * sends includes its own data, so it needs two versions of the vector.
 *
 * The cost below holds for any p.
 *
 * Source: folklore.
 */

#include "mini_mpi_schedule.h"

static void build_linear_exscan(struct schedule *s);

const struct algorithm exscan_linear = {
    .collective = "exscan",
    .name = "linear",
    .idea = "forward the prefix, and keep the one received",
    .cost = "(p-1) (α + nβ) + (p-2) nγ",
    .build = build_linear_exscan,
};

static void build_linear_exscan(struct schedule *s)
{
    struct span total = all_blocks(s), prefix = spare(total);
    bool is_first = s->rank == 0, is_last = s->rank == s->ranks - 1;
    if (!is_first)
        receive_from(s, s->rank - 1, prefix);
    end_round(s);
    if (!is_first && !is_last)
        combine_blocks(s, prefix, total);
    if (!is_last)
        send_to(s, s->rank + 1, total);
    end_round(s);
    if (!is_first)
        copy_blocks(s, prefix, total);
}
