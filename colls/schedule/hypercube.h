/*
 * The hypercube of recursive doubling and halving. It has pof2 ranks, the largest power of two that
 * is at most p. The first 2 (p - pof2) ranks form pairs. The odd rank of each pair folds in: it
 * sends its data to the even rank and is idle until the end. The others are renumbered in rank
 * order:
 *
 *     rank      0  1  2  3  4  5
 *     newrank   0  -  1  -  2  3
 */
#pragma once

#include "mini_mpi_schedule.h"
#include "shm/base/base.h"

struct hypercube {
    int pof2;
    int pair_count;
    int newrank;      /* this rank's index in the hypercube, or -1 if it folds in */
    int fold_partner; /* the other rank of this rank's pair, or -1 */
};

static inline struct hypercube make_hypercube(const struct schedule *s)
{
    int pof2 = 1 << floor_log2(s->ranks), pair_count = s->ranks - pof2;
    if (s->rank >= 2 * pair_count)
        return (struct hypercube){pof2, pair_count, s->rank - pair_count, -1};
    return (struct hypercube){pof2, pair_count, s->rank % 2 ? -1 : s->rank / 2, s->rank ^ 1};
}

static inline int hypercube_get_rank(struct hypercube cube, int newrank)
{
    return newrank + min(newrank, cube.pair_count);
}

/* The rank whose newrank differs from this rank's in the bit `distance`. */
static inline int hypercube_get_partner(struct hypercube cube, int distance)
{
    return hypercube_get_rank(cube, cube.newrank ^ distance);
}

/* Returns `newrank` with its log pof2 bits in reverse order. */
static inline int hypercube_reverse_bits(struct hypercube cube, int newrank)
{
    int reversed = 0;
    for (int bit = 1; bit < cube.pof2; bit *= 2)
        reversed = 2 * reversed + (newrank & bit ? 1 : 0);
    return reversed;
}

/*
 * The blocks of the aligned group of `width` newranks that contains `newrank`. The schedule has
 * either one block per newrank or one per rank.
 */
static inline struct span hypercube_get_blocks(const struct schedule *s, struct hypercube cube,
                                               int newrank, int width)
{
    int first = newrank & -width;
    if (s->blocks == cube.pof2)
        return blocks(first, width);
    return blocks(hypercube_get_rank(cube, first),
                  hypercube_get_rank(cube, first + width) - hypercube_get_rank(cube, first));
}

static inline struct span get_blocks_before(struct span span)
{
    return blocks(0, span.first);
}

static inline struct span get_blocks_after(const struct schedule *s, struct span span)
{
    return blocks(span.first + span.count, s->blocks - span.first - span.count);
}

/* The round before a reduction: the even rank of each pair combines the odd rank's data. */
static inline void hypercube_fold_in(struct schedule *s, struct hypercube cube)
{
    if (cube.newrank < 0)
        send_to(s, cube.fold_partner, all_blocks(s));
    else if (cube.fold_partner >= 0)
        receive_and_combine(s, cube.fold_partner, all_blocks(s));
    end_round(s);
}

/* The round after a reduction: the even rank of each pair sends `result` to the odd rank. */
static inline void hypercube_fold_out(struct schedule *s, struct hypercube cube, struct span result)
{
    if (cube.newrank < 0)
        receive_from(s, cube.fold_partner, result);
    else if (cube.fold_partner >= 0)
        send_to(s, cube.fold_partner, result);
    end_round(s);
}

/* Defined in reduce_scatter/recursive_halving.c and allgather/recursive_doubling.c. */
void run_recursive_halving(struct schedule *s, struct hypercube cube);
void run_recursive_doubling(struct schedule *s, struct hypercube cube);
