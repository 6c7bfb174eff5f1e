/*
 * Executes the compiled schedules of all ranks on symbolic values. Sends are synchronous: a message
 * is transferred only after both its send and its receive are posted. Each block has an independent
 * size, possibly zero, so one simulation covers all counts.
 */
#pragma once

#include "colls/schedule/builder.h"
#include "tools/mini-mpi/simulate/value.h"

/* The coefficients of α, nβ and nγ. */
struct cost {
    double alpha, beta, gamma;
};

/* Seconds per message, per byte sent and per byte reduced. A negative value is unknown. */
struct cost_model {
    double alpha, beta, gamma;
};

struct message {
    int round;
    int source, dest;
    int send_step, receive_step; /* first step in the schedules of source and dest */
    int block_count;
};

/* Rounds start at 1 and may skip numbers. Each rank's on_state calls are ordered, from round 0. */
struct observer {
    void (*on_message)(struct observer *self, struct message message);
    void (*on_state)(struct observer *self, int rank, int round, const struct value *values);
};

struct simulation {
    const struct algorithm *algorithm;
    enum collective_kind kind;
    int rank_count, root, block_count;
    struct compiled_schedule *schedules;
    struct value *values; /* indexed by rank, then slot */
    struct cost cost;     /* sum over rounds of the maximum over ranks */
    bool finished;        /* every rank completed its schedule; results may still be wrong */
    char *error_message;  /* null on success */
};

/* Returns false if the algorithm is incorrect; see error_message. `observer` may be null. */
bool simulation_run(struct simulation *simulation, const struct algorithm *algorithm,
                    int rank_count, int root, struct observer *observer);
void simulation_free(struct simulation *simulation);

static inline struct value *get_rank_values(const struct simulation *simulation, int rank)
{
    return simulation->values + (size_t)rank * BLOCK_SET_COUNT * simulation->block_count;
}

/* Whether algorithm->needs permits `rank_count`. */
bool algorithm_supports_rank_count(const struct algorithm *algorithm, int rank_count);

/* Sets simulation->error_message. Only the first error is kept. */
void simulation_fail(struct simulation *simulation, const char *format, ...) PRINTF_LIKE(2);

/*
 * Fails the simulation unless each rank's output is correct. dependency_masks[r] has a bit for each
 * rank from which a chain of messages leads to rank r.
 */
void check_results(struct simulation *simulation, const uint64_t *dependency_masks);
