/*
 * The in-order binomial tree. At width 1, 2, 4... aligned groups of that many ranks pair up. A
 * group's leader is the root if the group contains it, else its first rank. So for any root, every
 * subtree is a contiguous range of ranks: blocks need no rotation, and operands stay in rank order.
 *
 *     6 ranks, root 3     width 1:  0-1  3-2  4-5     width 2:  3-0     width 4:  3-4
 */
#pragma once

#include "mini_mpi_schedule.h"
#include "shm/base/base.h"

struct tree_edge {
    int parent, child;   /* both -1 if this rank's group has no partner */
    struct span subtree; /* the blocks of the ranks in the child's subtree */
};

/* The width at which the last two groups merge; 0 for a single rank. */
static inline int tree_get_top_width(const struct schedule *s)
{
    return (1 << ceil_log2(s->ranks)) / 2;
}

/* The edge that joins this rank's group of `width` to its partner. */
static inline struct tree_edge tree_get_edge(const struct schedule *s, int width)
{
    int low = s->rank & -(2 * width), high = low + width;
    if (high >= s->ranks)
        return (struct tree_edge){-1, -1, no_blocks()};
    if (s->root >= high && s->root < high + width)
        return (struct tree_edge){s->root, low, blocks(low, width)};
    int leader = s->root >= low && s->root < high ? s->root : low;
    return (struct tree_edge){leader, high, blocks(high, min(width, s->ranks - high))};
}
