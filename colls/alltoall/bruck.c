/*
 * Bruck's alltoall. A block whose destination is d ranks ahead makes one hop for each set bit of d,
 * in one message with all blocks whose distance has that bit. That sends fewer messages but more
 * bytes, so it suits small blocks. Between hops a block is stored in spare block d of an
 * intermediate rank, which must know its size.
 *
 * For any p, the cost is at most ⌈log p⌉ (α + nβ/2).
 *
 * Source: Bruck, Ho, Kipnis, Upfal and Weathersby, "Efficient Algorithms for All-to-All
 * Communications in Multiport Message-Passing Systems", IEEE TPDS 8(11), 1997.
 */
#include "mini_mpi_schedule.h"

static void build_bruck_alltoall(struct schedule *s);

const struct algorithm alltoall_bruck = {
    .collective = "alltoall",
    .name = "bruck",
    .idea = "route each block by the bits of its distance",
    .cost = "log p (α + nβ/2)",
    .needs = NEEDS_EQUAL_BLOCKS,
    .build = build_bruck_alltoall,
};

static void build_bruck_alltoall(struct schedule *s)
{
    copy_blocks(s, outgoing(s->rank), incoming(s->rank));
    for (int d = 1; d < s->ranks; d++)
        copy_blocks(s, outgoing(wrap(s, s->rank + d)), spare(block(d)));

    for (int hop = 1; hop < s->ranks; hop *= 2) {
        for (int d = hop; d < s->ranks; d++)
            if (d & hop) {
                send_to(s, wrap(s, s->rank + hop), spare(block(d)));
                receive_from(s, wrap(s, s->rank - hop), incoming(wrap(s, s->rank - d)));
            }
        end_round(s);
        for (int d = 2 * hop; d < s->ranks; d++)
            if (d & hop) /* d has a higher bit, so the block hops again */
                copy_blocks(s, incoming(wrap(s, s->rank - d)), spare(block(d)));
    }
}
