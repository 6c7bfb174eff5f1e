#include "tools/mini-mpi/simulate/value.h"

#include <stdio.h>

struct text_buffer format_rank_set(uint64_t rank_mask)
{
    struct text_buffer result = {""};
    char *end = result.text;
    for (int first = 0, last; first < MAX_SYMBOLIC_RANKS; first = last + 1) {
        last = first;
        if (!(rank_mask >> first & 1))
            continue;
        while (last + 1 < MAX_SYMBOLIC_RANKS && rank_mask >> (last + 1) & 1)
            last++;
        end += sprintf(end, "%s%d", end > result.text ? "," : "", first);
        if (last > first)
            end += sprintf(end, "-%d", last);
    }
    return result;
}

struct text_buffer describe_value(enum collective_kind kind, struct value value)
{
    struct text_buffer result;
    snprintf(result.text, sizeof result.text, "%sblock %d of rank%s %.200s",
             kind == ALLTOALL ? "outgoing " : "", value.block,
             get_plural_suffix(__builtin_popcountll(value.rank_mask)),
             format_rank_set(value.rank_mask).text);
    return result;
}
