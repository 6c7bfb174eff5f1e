/*
 * Recursive-doubling scan. A rank holds the reduction of a range of ranks that ends with itself,
 * and in each round prepends the equally long range before it.
 *
 * For any p, the cost is ⌈log p⌉ (α + nβ + nγ).
 *
 * Source: Hillis and Steele, "Data Parallel Algorithms", Communications of the ACM 29(12), 1986.
 */
#include "mini_mpi_schedule.h"

static void build_recursive_doubling_scan(struct schedule *s);

const struct algorithm scan_recursive_doubling = {
    .collective = "scan",
    .name = "recursive_doubling",
    .idea = "add the total from 1, 2, 4... ranks below",
    .cost = "log p (α + nβ + nγ)",
    .build = build_recursive_doubling_scan,
};

static void build_recursive_doubling_scan(struct schedule *s)
{
    for (int distance = 1; distance < s->ranks; distance *= 2) {
        if (s->rank + distance < s->ranks)
            send_to(s, s->rank + distance, all_blocks(s));
        if (s->rank - distance >= 0)
            receive_and_combine(s, s->rank - distance, all_blocks(s));
        end_round(s);
    }
}
