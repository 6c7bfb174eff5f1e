#include "tools/mini-mpi/simulate/schedule_trace.h"

#include <stdlib.h>

#include "tools/common/tool.h"
#include "tools/mini-mpi/simulate/exit_status.h"

enum { MAX_BLOCKS = 128, MAX_ROUNDS = 1000 };

struct snapshot {
    int rank, round;
    const struct value *values;
};

struct recorder {
    struct observer observer;
    const struct simulation *simulation;
    struct message *messages;
    int message_count;
    struct snapshot *snapshots;
    int snapshot_count;
};

static void record_message(struct observer *observer, struct message message)
{
    struct recorder *recorder = (struct recorder *)observer;
    if (message.round > MAX_ROUNDS)
        exit_with_error(STATUS_USAGE,
                        "the schedule has at least %d rounds, but explain supports at most %d",
                        message.round, MAX_ROUNDS);
    recorder->messages =
        reallocate(recorder->messages, recorder->message_count + 1, sizeof message);
    recorder->messages[recorder->message_count++] = message;
}

static void record_state(struct observer *observer, int rank, int round, const struct value *values)
{
    struct recorder *recorder = (struct recorder *)observer;
    if (recorder->simulation->block_count > MAX_BLOCKS)
        exit_with_error(STATUS_USAGE, "the schedule has %d blocks, but explain supports at most %d",
                        recorder->simulation->block_count, MAX_BLOCKS);
    int slot_count = schedule_get_slot_count(recorder->simulation->schedules);
    struct value *copy =
        memcpy(allocate(slot_count + 1, sizeof *copy), values, slot_count * sizeof *copy);
    recorder->snapshots =
        reallocate(recorder->snapshots, recorder->snapshot_count + 1, sizeof(struct snapshot));
    recorder->snapshots[recorder->snapshot_count++] = (struct snapshot){rank, round, copy};
}

static int compare_messages(const void *a, const void *b)
{
    const struct message *left = a, *right = b;
    return left->round != right->round     ? left->round - right->round
           : left->source != right->source ? left->source - right->source
                                           : left->dest - right->dest;
}

/* Rounds without messages are omitted, and the rest are renumbered. */
static void build_round_states(struct schedule_trace *trace, struct recorder *recorder)
{
    if (recorder->message_count)
        qsort(recorder->messages, recorder->message_count, sizeof(struct message),
              compare_messages);
    trace->rounds = allocate(MAX_ROUNDS + 1, sizeof *trace->rounds);
    int round_indices[MAX_ROUNDS + 1] = {};
    for (int i = 0; i < recorder->message_count; i++) {
        const struct message *message = &recorder->messages[i];
        if (!round_indices[message->round]) {
            round_indices[message->round] = ++trace->round_count;
            trace->rounds[trace->round_count].messages = message;
        }
        trace->rounds[trace->round_count].message_count++;
    }
    for (int i = 0; i < recorder->snapshot_count; i++) {
        struct snapshot snapshot = recorder->snapshots[i];
        for (int index = round_indices[snapshot.round]; index <= trace->round_count; index++)
            trace->rounds[index].rank_values[snapshot.rank] = snapshot.values;
    }
}

bool record_schedule_trace(struct schedule_trace *trace, const struct algorithm *algorithm,
                           int rank_count, int root, int64_t bytes)
{
    *trace = (struct schedule_trace){.bytes = bytes};
    struct recorder recorder = {.observer = {record_message, record_state},
                                .simulation = &trace->simulation};
    bool is_correct =
        simulation_run(&trace->simulation, algorithm, rank_count, root, &recorder.observer);
    trace->messages = recorder.messages;
    trace->message_count = recorder.message_count;
    if (trace->simulation.finished)
        build_round_states(trace, &recorder);
    free(recorder.snapshots);
    return is_correct;
}
