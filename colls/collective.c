#include "colls/collective.h"

const char *collective_get_name(enum collective_kind kind)
{
    static const char *const names[COLLECTIVE_KIND_COUNT] = {
        [BARRIER] = "barrier", [BCAST] = "bcast",         [GATHER] = "gather",
        [SCATTER] = "scatter", [ALLGATHER] = "allgather", [ALLTOALL] = "alltoall",
        [REDUCE] = "reduce",   [ALLREDUCE] = "allreduce", [REDUCE_SCATTER] = "reduce_scatter",
        [SCAN] = "scan",       [EXSCAN] = "exscan",
    };
    return names[kind];
}
