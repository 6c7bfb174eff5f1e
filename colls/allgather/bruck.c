/*
 * Bruck's allgather. A rank holds a range of blocks that starts at its own, and in each round
 * appends the equally long range of the rank that follows that range. The last round transfers only
 * the missing blocks.
 *
 * For any p, the cost is ⌈log p⌉ α + (p-1)/p nβ.
 *
 * Source: Bruck, Ho, Kipnis, Upfal and Weathersby, "Efficient Algorithms for All-to-All
 * Communications in Multiport Message-Passing Systems", IEEE TPDS 8(11), 1997.
 */
#include "mini_mpi_schedule.h"

static void build_bruck_allgather(struct schedule *s);

const struct algorithm allgather_bruck = {
    .collective = "allgather",
    .name = "bruck",
    .idea = "double a range of blocks, for any p",
    .cost = "log p α + (p-1)/p nβ",
    .build = build_bruck_allgather,
};

static void build_bruck_allgather(struct schedule *s)
{
    for (int block_count = 1; block_count < s->ranks; block_count *= 2) {
        int destination = wrap(s, s->rank - block_count), source = wrap(s, s->rank + block_count);
        for (int i = 0; i < block_count && block_count + i < s->ranks; i++) {
            send_to(s, destination, block(wrap(s, s->rank + i)));
            receive_from(s, source, block(wrap(s, source + i)));
        }
        end_round(s);
    }
}
