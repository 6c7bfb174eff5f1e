/* Records a simulation's messages and values round by round, for the renderers. */
#pragma once

#include "tools/mini-mpi/simulate/simulator.h"

struct round_state {
    const struct message *messages; /* sorted by source, then dest */
    int message_count;
    const struct value *rank_values[MAX_SYMBOLIC_RANKS]; /* each rank's slots after the round */
};

struct schedule_trace {
    struct simulation simulation;
    int64_t bytes;                  /* n, the total size of all blocks */
    const struct message *messages; /* of all rounds */
    int message_count, round_count;
    struct round_state *rounds; /* rounds[0] is the initial state */
};

/*
 * Returns the result of simulation_run. trace->rounds is valid only if trace->simulation.finished
 * is set. The trace is never freed.
 */
bool record_schedule_trace(struct schedule_trace *trace, const struct algorithm *algorithm,
                           int rank_count, int root, int64_t bytes);
