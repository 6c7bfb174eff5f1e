/* The symbolic values that the simulator propagates in place of data. */
#pragma once

#include "colls/collective.h"

/* The width of value.rank_mask. With more ranks, only deadlock, rounds and cost are computed. */
enum { MAX_SYMBOLIC_RANKS = 64 };

/* The contents of one slot. */
struct value {
    uint64_t rank_mask; /* ranks whose data is reduced into the value; 0 if unwritten */
    int block;          /* block index in those ranks' input */
    /* The first two operands reduced out of rank order. misordered_left_rank is 0 if none were. */
    uint8_t misordered_left_rank, misordered_right_rank;
    bool has_duplicate; /* some rank's data is reduced into the value twice */
    bool is_dead;       /* the slot is not read again; set only for observers */
};

struct text_buffer {
    char text[256];
};

static inline const char *get_plural_suffix(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* For example "0-3,6". */
struct text_buffer format_rank_set(uint64_t rank_mask);

/* For example "block 2 of ranks 0-3". */
struct text_buffer describe_value(enum collective_kind kind, struct value value);
