/* Matches the sends and receives of all ranks' schedules and propagates symbolic values. */
#include "tools/mini-mpi/simulate/simulator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "colls/schedule/catalogue.h"
#include "tools/common/tool.h"
#include "tools/mini-mpi/simulate/isolation.h"
#include "tools/mini-mpi/simulate/plugin.h"

/* The send side or the receive side of a message. It is pending until it is matched. */
struct posted_operation {
    bool is_pending;
    int step, block_count;
    int receive_offset; /* receives only: index into receive_buffer */
};

struct rank_state {
    int first_step, end_step;  /* step range of the current round */
    int local_round;           /* round number in this rank's schedule */
    int post_round;            /* global round in which the operations were posted */
    int completion_round;      /* global round in which the last one was matched */
    int pending_count;         /* unmatched operations */
    uint64_t new_dependencies; /* bits that this round adds to dependency_masks */
    struct cost round_cost;    /* of the latest round, in messages and blocks */
    struct value *receive_buffer;
    int receive_capacity;
};

struct simulator {
    struct simulation *simulation;
    struct observer *observer;
    bool is_symbolic;
    struct rank_state *rank_states;
    uint64_t *dependency_masks;
    struct posted_operation *operations; /* indexed by source, dest, is_send */
    int *ready_ranks, ready_count;
    struct cost *round_costs; /* maximum over ranks, by global round */
    int round_capacity;
};

void simulation_fail(struct simulation *simulation, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!simulation->error_message && vasprintf(&simulation->error_message, format, arguments) < 0)
        die("out of memory");
    va_end(arguments);
}

bool algorithm_supports_rank_count(const struct algorithm *algorithm, int rank_count)
{
    return !algorithm_find_unmet_need(
        algorithm, &(struct collective){.rank_count = rank_count, .reduction.commutative = true});
}

static bool compile_schedules(struct simulation *simulation)
{
    struct collective call = {
        .kind = simulation->kind,
        .rank_count = simulation->rank_count,
        .root = simulation->root,
        .irregular = collective_is_splittable(simulation->kind) ||
                     !(simulation->algorithm->needs & NEEDS_EQUAL_BLOCKS),
    };
    const char *origin = get_algorithm_origin(simulation->algorithm);
    for (; call.rank < call.rank_count && !simulation->error_message; call.rank++) {
        struct compiled_schedule *compiled = &simulation->schedules[call.rank];
        enter_plugin(origin, &call);
        if (!schedule_compile(compiled, simulation->algorithm, &call))
            simulation_fail(simulation, "rank %d %s", call.rank, compiled->error_message);
        else if (compiled->schedule.blocks != simulation->schedules->schedule.blocks)
            simulation_fail(simulation, "cut_into specifies %d blocks on rank %d, but %d on rank 0",
                            compiled->schedule.blocks, call.rank,
                            simulation->schedules->schedule.blocks);
    }
    leave_plugin();
    return !simulation->error_message;
}

static struct value reduce_values(struct simulation *simulation, int rank, struct value left,
                                  struct value right)
{
    if (left.block != right.block)
        simulation_fail(simulation, "rank %d combines block %d with block %d", rank, left.block,
                        right.block);
    struct value result = left.misordered_left_rank ? left : right;
    if (!result.misordered_left_rank && left.rank_mask > (right.rank_mask & -right.rank_mask)) {
        result.misordered_left_rank = floor_log2(left.rank_mask);
        result.misordered_right_rank = __builtin_ctzll(right.rank_mask);
    }
    result.rank_mask = left.rank_mask | right.rank_mask;
    result.has_duplicate =
        left.has_duplicate || right.has_duplicate || left.rank_mask & right.rank_mask;
    return result;
}

static double max_double(double a, double b)
{
    return a > b ? a : b;
}

static void update_round_cost(struct simulator *simulator, const struct rank_state *state)
{
    if (!simulator->round_costs || state->completion_round >= simulator->round_capacity) {
        int capacity = 2 * state->completion_round + 16;
        simulator->round_costs =
            reallocate(simulator->round_costs, capacity, sizeof *simulator->round_costs);
        while (simulator->round_capacity < capacity)
            simulator->round_costs[simulator->round_capacity++] = (struct cost){};
    }
    struct cost *maximum = &simulator->round_costs[state->completion_round];
    *maximum = (struct cost){max_double(maximum->alpha, state->round_cost.alpha),
                             max_double(maximum->beta, state->round_cost.beta),
                             max_double(maximum->gamma, state->round_cost.gamma)};
}

static void execute_local_step(struct simulator *simulator, int rank,
                               const struct schedule_step *step)
{
    if (step->kind == STEP_COMBINE) {
        simulator->rank_states[rank].round_cost.gamma += step->count;
        update_round_cost(simulator, &simulator->rank_states[rank]);
    }
    for (int i = 0; simulator->is_symbolic && i < step->count; i++) {
        struct value *values = get_rank_values(simulator->simulation, rank);
        struct value from = values[step->from + i], *to = &values[step->first + i];
        *to =
            step->kind == STEP_COPY ? from : reduce_values(simulator->simulation, rank, from, *to);
    }
}

/* Calls on_state after backward liveness analysis: a write kills a slot, a read makes it live. */
static void report_rank_state(struct simulator *simulator, int rank)
{
    const struct compiled_schedule *compiled = &simulator->simulation->schedules[rank];
    struct value *values = get_rank_values(simulator->simulation, rank);
    for (int slot = 0; slot < schedule_get_slot_count(compiled); slot++)
        values[slot].is_dead = !schedule_span_contains(compiled, compiled->output_span, slot);
    for (int index = compiled->step_count - 1; index >= simulator->rank_states[rank].first_step;
         index--) {
        const struct schedule_step *step = &compiled->steps[index];
        for (int i = 0; i < step->count; i++) {
            values[step->first + i].is_dead = step->kind == STEP_RECEIVE || step->kind == STEP_COPY;
            if (step_is_local(step))
                values[step->from + i].is_dead = false;
        }
    }
    /* Broadcast blocks are always live, even at the root, whose output_span is empty. */
    for (int slot = 0; compiled->kind == BCAST && slot < compiled->schedule.blocks; slot++)
        values[slot].is_dead = false;
    simulator->observer->on_state(simulator->observer, rank,
                                  simulator->rank_states[rank].completion_round, values);
}

static struct posted_operation *get_operation(const struct simulator *simulator, int source,
                                              int dest, bool is_send)
{
    return &simulator
                ->operations[2 * (source * simulator->simulation->rank_count + dest) + is_send];
}

static void deliver_message(struct simulator *simulator, struct message message, int receive_offset)
{
    const struct compiled_schedule *compiled = &simulator->simulation->schedules[message.source];
    const struct value *values = get_rank_values(simulator->simulation, message.source);
    struct rank_state *receiver = &simulator->rank_states[message.dest];
    int end = schedule_find_message_end(compiled, message.send_step);
    for (const struct schedule_step *step = &compiled->steps[message.send_step];
         step < &compiled->steps[end]; step++)
        for (int i = 0; i < step->count; i++)
            receiver->receive_buffer[receive_offset++] = values[step->first + i];
    receiver->new_dependencies |= simulator->dependency_masks[message.source];
}

static void match_operations(struct simulator *simulator, int source, int dest)
{
    struct posted_operation *send = get_operation(simulator, source, dest, true),
                            *receive = get_operation(simulator, source, dest, false);
    if (!send->is_pending || !receive->is_pending)
        return;
    send->is_pending = receive->is_pending = false;
    if (send->block_count != receive->block_count) {
        simulation_fail(simulator->simulation,
                        "mismatch: rank %d sends %d block(s) to rank %d, which expects %d", source,
                        send->block_count, dest, receive->block_count);
        return;
    }
    int round =
        max(simulator->rank_states[source].post_round, simulator->rank_states[dest].post_round);
    struct message message = {round, source, dest, send->step, receive->step, send->block_count};
    if (simulator->is_symbolic)
        deliver_message(simulator, message, receive->receive_offset);
    if (simulator->observer)
        simulator->observer->on_message(simulator->observer, message);
    const int peers[] = {source, dest};
    for (int i = 0; i < LENGTH(peers); i++) {
        struct rank_state *state = &simulator->rank_states[peers[i]];
        state->completion_round = max(state->completion_round, round);
        if (--state->pending_count == 0)
            simulator->ready_ranks[simulator->ready_count++] = peers[i];
    }
}

/* Posts the sends and receives of the round that begins at first_step. */
static void post_round_operations(struct simulator *simulator, int rank)
{
    const struct compiled_schedule *compiled = &simulator->simulation->schedules[rank];
    struct rank_state *state = &simulator->rank_states[rank];
    int round = compiled->steps[state->first_step].round;
    state->post_round = state->completion_round + round - state->local_round;
    state->local_round = round;

    int message_counts[2] = {}, block_counts[2] = {}, reduced_count = 0;
    int index = state->first_step;
    while (index < compiled->step_count && compiled->steps[index].round == round) {
        int peer = compiled->steps[index].peer;
        bool is_send = compiled->steps[index].kind == STEP_SEND;
        struct posted_operation operation = {true, index, 0, block_counts[0]};
        for (int end = schedule_find_message_end(compiled, index); index < end; index++) {
            operation.block_count += compiled->steps[index].count;
            if (compiled->steps[index].kind == STEP_RECEIVE_AND_COMBINE)
                reduced_count += compiled->steps[index].count;
        }
        *get_operation(simulator, is_send ? rank : peer, is_send ? peer : rank, is_send) =
            operation;
        message_counts[is_send]++;
        block_counts[is_send] += operation.block_count;
    }
    state->end_step = index;
    state->pending_count = message_counts[0] + message_counts[1];
    state->round_cost = (struct cost){max_double(message_counts[0], message_counts[1]),
                                      max_double(block_counts[0], block_counts[1]), reduced_count};
    if (simulator->is_symbolic && block_counts[0] > state->receive_capacity) {
        state->receive_capacity = block_counts[0];
        state->receive_buffer =
            reallocate(state->receive_buffer, block_counts[0], sizeof *state->receive_buffer);
    }
    for (index = state->first_step; index < state->end_step; index++) {
        const struct schedule_step *step = &compiled->steps[index];
        bool is_send = step->kind == STEP_SEND;
        match_operations(simulator, is_send ? rank : step->peer, is_send ? step->peer : rank);
    }
}

static void check_block_size(struct simulation *simulation, int rank, int peer, int slot,
                             struct value value)
{
    const struct compiled_schedule *compiled = &simulation->schedules[rank];
    int index = slot < simulation->block_count ? slot : slot % simulation->block_count;
    bool is_same_block = compiled->kind == ALLTOALL
                             ? value.rank_mask == (uint64_t)1 << index && value.block == rank
                             : value.block == index;
    if (compiled->irregular && !is_same_block)
        simulation_fail(simulation,
                        "mismatch: rank %d receives %s from rank %d as %s, whose size differs when "
                        "counts are uneven",
                        rank, describe_value(compiled->kind, value).text, peer,
                        schedule_format_slot(compiled, slot).text);
}

static void complete_receives(struct simulator *simulator, int rank)
{
    struct simulation *simulation = simulator->simulation;
    const struct rank_state *state = &simulator->rank_states[rank];
    const struct value *received = state->receive_buffer;
    for (int index = state->first_step; index < state->end_step; index++) {
        const struct schedule_step *step = &simulation->schedules[rank].steps[index];
        for (int i = 0; step->kind != STEP_SEND && i < step->count; i++, received++) {
            struct value *local = &get_rank_values(simulation, rank)[step->first + i];
            check_block_size(simulation, rank, step->peer, step->first + i, *received);
            *local = step->kind == STEP_RECEIVE ? *received
                     : step->peer < rank ? reduce_values(simulation, rank, *received, *local)
                                         : reduce_values(simulation, rank, *local, *received);
        }
    }
    simulator->dependency_masks[rank] |= state->new_dependencies;
}

/* Completes the current round of `rank`, runs its local steps and posts its next round. */
static void advance_rank(struct simulator *simulator, int rank)
{
    const struct compiled_schedule *compiled = &simulator->simulation->schedules[rank];
    struct rank_state *state = &simulator->rank_states[rank];
    if (simulator->is_symbolic)
        complete_receives(simulator, rank);
    update_round_cost(simulator, state);
    while (state->end_step < compiled->step_count &&
           step_is_local(&compiled->steps[state->end_step]))
        execute_local_step(simulator, rank, &compiled->steps[state->end_step++]);
    state->first_step = state->end_step;
    if (simulator->observer)
        report_rank_state(simulator, rank);
    if (state->first_step < compiled->step_count)
        post_round_operations(simulator, rank);
}

static void check_for_deadlock(struct simulator *simulator)
{
    int rank_count = simulator->simulation->rank_count;
    const char *wait_report = "";
    for (int rank = 0, listed_count = 0; rank < rank_count && listed_count < 2 * MAX_SYMBOLIC_RANKS;
         rank++)
        for (int peer = 0; simulator->rank_states[rank].pending_count && peer < rank_count; peer++)
            for (int is_send = 0; is_send <= 1; is_send++)
                if (get_operation(simulator, is_send ? rank : peer, is_send ? peer : rank, is_send)
                        ->is_pending &&
                    listed_count++ < 2 * MAX_SYMBOLIC_RANKS)
                    wait_report = format_text(
                        "%s\n    rank %d, in its round %d, waits to %s rank %d%s", wait_report,
                        rank, simulator->rank_states[rank].local_round,
                        is_send ? "send to" : "receive from", peer,
                        simulator->rank_states[peer].pending_count ? "" : ", which has finished");
    if (*wait_report)
        simulation_fail(simulator->simulation, "deadlock, if no message is buffered:%s",
                        wait_report);
}

static void initialize_inputs(struct simulator *simulator)
{
    struct simulation *simulation = simulator->simulation;
    simulation->values =
        allocate(simulation->rank_count * schedule_get_slot_count(simulation->schedules) + 1,
                 sizeof *simulation->values);
    for (int rank = 0; rank < simulation->rank_count; rank++) {
        struct span input = simulation->schedules[rank].input_span;
        simulator->dependency_masks[rank] = (uint64_t)1 << rank;
        for (int slot = input.first; slot < input.first + input.count; slot++)
            get_rank_values(simulation, rank)[slot] =
                (struct value){simulator->dependency_masks[rank], .block = slot};
    }
}

static void run_simulator(struct simulator *simulator)
{
    struct simulation *simulation = simulator->simulation;
    if (simulator->is_symbolic)
        initialize_inputs(simulator);
    for (int rank = simulation->rank_count - 1; rank >= 0; rank--)
        simulator->ready_ranks[simulator->ready_count++] = rank;
    while (simulator->ready_count && !simulation->error_message)
        advance_rank(simulator, simulator->ready_ranks[--simulator->ready_count]);
    check_for_deadlock(simulator);
    simulation->finished = !simulation->error_message;
    if (simulation->finished && simulator->is_symbolic)
        check_results(simulation, simulator->dependency_masks);

    double block_count = (double)max(simulation->block_count, 1);
    for (int round = 0; round < simulator->round_capacity; round++) {
        simulation->cost.alpha += simulator->round_costs[round].alpha;
        simulation->cost.beta += simulator->round_costs[round].beta / block_count;
        simulation->cost.gamma += simulator->round_costs[round].gamma / block_count;
    }
}

bool simulation_run(struct simulation *simulation, const struct algorithm *algorithm,
                    int rank_count, int root, struct observer *observer)
{
    *simulation =
        (struct simulation){algorithm, algorithm_get_kind(algorithm), rank_count, root,
                            .schedules = allocate(rank_count, sizeof(struct compiled_schedule))};
    if (!compile_schedules(simulation))
        return false;
    simulation->block_count = simulation->schedules->schedule.blocks;
    struct simulator simulator = {
        .simulation = simulation,
        .observer = observer,
        .is_symbolic = rank_count <= MAX_SYMBOLIC_RANKS,
        .rank_states = allocate(rank_count, sizeof *simulator.rank_states),
        .dependency_masks = allocate(rank_count, sizeof *simulator.dependency_masks),
        .operations = allocate(2 * rank_count * rank_count, sizeof *simulator.operations),
        .ready_ranks = allocate(rank_count, sizeof *simulator.ready_ranks),
    };
    run_simulator(&simulator);
    for (int rank = 0; rank < rank_count; rank++)
        free(simulator.rank_states[rank].receive_buffer);
    free(simulator.rank_states);
    free(simulator.dependency_masks);
    free(simulator.operations);
    free(simulator.ready_ranks);
    free(simulator.round_costs);
    return !simulation->error_message;
}

void simulation_free(struct simulation *simulation)
{
    for (int rank = 0; rank < simulation->rank_count; rank++)
        schedule_free(&simulation->schedules[rank]);
    free(simulation->schedules);
    free(simulation->values);
    free(simulation->error_message);
}
