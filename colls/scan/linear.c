/*
 * Linear scan. Each rank receives the prefix of the lower ranks, combines it with its own data and
 * sends the result to rank + 1. Only one rank works at a time.
 *
 * The cost below holds for any p.
 *
 * Source: folklore.
 */
#include "mini_mpi_schedule.h"

static void build_linear_scan(struct schedule *s);

const struct algorithm scan_linear = {
    .collective = "scan",
    .name = "linear",
    .idea = "pass the running total along the ranks",
    .cost = "(p-1) (α + nβ + nγ)",
    .build = build_linear_scan,
};

static void build_linear_scan(struct schedule *s)
{
    if (s->rank > 0)
        receive_and_combine(s, s->rank - 1, all_blocks(s));
    end_round(s);
    if (s->rank < s->ranks - 1)
        send_to(s, s->rank + 1, all_blocks(s));
    end_round(s);
}
