/* Records the steps of a schedule. Rejects reads of unwritten blocks, and buffer races. */
#include "colls/schedule/builder.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "colls/schedule/catalogue.h"

/* A transfer of the current round. close_round sorts these by `message`, then by `order`. */
struct pending_transfer {
    struct schedule_step step;
    int message, order;
};

struct schedule_builder {
    jmp_buf error_exit;
    int round; /* counted from 1 */
    int operation_count;
    int step_capacity;
    struct pending_transfer *transfers;
    int transfer_count, transfer_capacity;
    bool sorted;
    int *message_ids; /* by peer and direction: 1 + index of the round's first such transfer */
};

static struct compiled_schedule *get_compiled_schedule(struct schedule *s)
{
    return container_of(s, struct compiled_schedule, schedule);
}

[[noreturn]] static PRINTF_LIKE(2) void abort_compilation(struct compiled_schedule *compiled,
                                                          const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(compiled->error_message, sizeof compiled->error_message, format, arguments);
    va_end(arguments);
    longjmp(compiled->builder->error_exit, 1);
}

struct slot_name schedule_format_slot(const struct compiled_schedule *compiled, int slot)
{
    static const char *const prefixes[BLOCK_SET_COUNT] = {"", "incoming ", "spare "};
    int block_set = slot / compiled->schedule.blocks;
    struct slot_name name;
    snprintf(name.text, sizeof name.text, "%sblock %d",
             compiled->kind == ALLTOALL && block_set == BLOCK_SET_MAIN ? "outgoing "
                                                                       : prefixes[block_set],
             slot % compiled->schedule.blocks);
    return name;
}

/* Implements the table in mini_mpi_schedule.h. */
static void init_spans_and_slots(struct compiled_schedule *compiled)
{
    const struct schedule *s = &compiled->schedule;
    struct span all = all_blocks(s), own = block(s->rank), none = no_blocks();
    bool is_root_rank =
        compiled->remote_rank_count ? compiled->remote_root == ROOT_SELF : s->rank == s->root;
    bool contributes = !compiled->remote_rank_count || compiled->remote_root >= 0;
    const struct span spans[COLLECTIVE_KIND_COUNT][2] = {
        [BCAST] = {is_root_rank ? all : none, is_root_rank ? none : all},
        [GATHER] = {own, is_root_rank ? all : none},
        [SCATTER] = {is_root_rank ? all : none, own},
        [ALLGATHER] = {own, all},
        [ALLTOALL] = {all, {0, s->blocks, BLOCK_SET_INCOMING}},
        [REDUCE] = {contributes ? all : none, is_root_rank ? all : none},
        [ALLREDUCE] = {all, all},
        [REDUCE_SCATTER] = {all, own},
        [SCAN] = {all, all},
        [EXSCAN] = {all, s->rank ? all : none},
    };
    compiled->input_span = spans[compiled->kind][0];
    compiled->output_span = spans[compiled->kind][1];

    free(compiled->slots);
    compiled->slots = allocate(schedule_get_slot_count(compiled) + 1, sizeof *compiled->slots);
    for (int i = 0; i < compiled->input_span.count; i++)
        compiled->slots[compiled->input_span.first + i].has_data = true;
}

static void count_operation(struct compiled_schedule *compiled)
{
    if (++compiled->builder->operation_count > SCHEDULE_MAX_STEPS)
        abort_compilation(compiled, "lists more than %d steps: does a loop never end?",
                          SCHEDULE_MAX_STEPS);
}

static void append_step(struct compiled_schedule *compiled, struct schedule_step step)
{
    struct schedule_builder *builder = compiled->builder;
    if (compiled->step_count == builder->step_capacity) {
        builder->step_capacity = max(16, 2 * builder->step_capacity);
        compiled->steps = reallocate(compiled->steps, builder->step_capacity, sizeof step);
    }
    compiled->steps[compiled->step_count++] = step;
}

static int resolve_span(struct compiled_schedule *compiled, struct span span)
{
    int count = compiled->schedule.blocks;
    if (span.count < 0)
        abort_compilation(compiled, "uses a span with count = %d", span.count);
    if (span.count == 0)
        return 0;
    if (span.first < 0 || span.first > count - span.count)
        abort_compilation(compiled, "names block %lld, but there %s %d",
                          span.first < 0 ? span.first : (long long)span.first + span.count - 1,
                          count == 1 ? "is" : "are", count);
    if (span.block_set < 0 || span.block_set >= BLOCK_SET_COUNT ||
        (span.block_set == BLOCK_SET_INCOMING && compiled->kind != ALLTOALL))
        abort_compilation(compiled, "names an incoming block, which only alltoall has");
    return schedule_get_first_slot(compiled, span);
}

[[noreturn]] static void report_buffer_race(struct compiled_schedule *compiled, const char *verb,
                                            int slot)
{
    int round = compiled->builder->round;
    abort_compilation(compiled, "has a buffer race: it %s %s in its round %d, while still %s it",
                      verb, schedule_format_slot(compiled, slot).text, round,
                      compiled->slots[slot].send_round == round ? "sending" : "receiving into");
}

static void record_slot_read(struct compiled_schedule *compiled, enum step_kind kind, int slot)
{
    struct slot_use *use = &compiled->slots[slot];
    int round = compiled->builder->round;
    const char *verb = kind == STEP_SEND ? "sends" : kind == STEP_COPY ? "copies" : "combines";
    bool local = kind == STEP_COPY || kind == STEP_COMBINE;
    if (use->receive_round == round || (local && use->combine_round == round))
        report_buffer_race(compiled, verb, slot);
    if (!use->has_data)
        abort_compilation(
            compiled, "reads unwritten data: it %s %s in its round %d, before any step writes it",
            verb, schedule_format_slot(compiled, slot).text, round);
    use->access_round = round;
}

static void record_slot_write(struct compiled_schedule *compiled, const char *verb, int slot)
{
    struct slot_use *use = &compiled->slots[slot];
    int round = compiled->builder->round;
    if (use->send_round == round || use->receive_round == round || use->combine_round == round)
        report_buffer_race(compiled, verb, slot);
    use->has_data = true;
    use->access_round = round;
}

/* In an irregular gather, scatter or alltoall, a rank knows the sizes of its own blocks only. */
static bool is_block_size_known(const struct compiled_schedule *compiled, int slot)
{
    if (!compiled->irregular ||
        (compiled->kind != GATHER && compiled->kind != SCATTER && compiled->kind != ALLTOALL))
        return true;
    if (compiled->kind == ALLTOALL)
        return schedule_span_contains(compiled, compiled->output_span, slot);
    int index = slot % compiled->schedule.blocks;
    return schedule_span_contains(compiled, compiled->input_span, index) ||
           schedule_span_contains(compiled, compiled->output_span, index);
}

static void check_can_combine(struct compiled_schedule *compiled)
{
    if (!collective_is_reduction(compiled->kind))
        abort_compilation(compiled, "combines blocks, but %s has no operation",
                          collective_get_name(compiled->kind));
}

static void record_slot_transfer(struct compiled_schedule *compiled, enum step_kind kind, int slot)
{
    struct slot_use *use = &compiled->slots[slot];
    if (kind == STEP_SEND) {
        record_slot_read(compiled, kind, slot);
        use->send_round = compiled->builder->round;
    } else if (kind == STEP_RECEIVE_AND_COMBINE) {
        check_can_combine(compiled);
        record_slot_read(compiled, kind, slot);
        use->combine_round = compiled->builder->round;
    } else {
        if (!is_block_size_known(compiled, slot))
            abort_compilation(
                compiled,
                "receives %s, whose size it does not know in a `v` form: the algorithm's "
                ".needs must include NEEDS_EQUAL_BLOCKS",
                schedule_format_slot(compiled, slot).text);
        record_slot_write(compiled, "receives", slot);
        use->receive_round = compiled->builder->round;
    }
}

static int *get_message_id(struct schedule_builder *builder, const struct schedule_step *step)
{
    return &builder->message_ids[2 * step->peer + (step->kind == STEP_SEND)];
}

static void add_transfer_step(struct schedule *s, enum step_kind kind, int peer, struct span span)
{
    struct compiled_schedule *compiled = get_compiled_schedule(s);
    struct schedule_builder *builder = compiled->builder;
    count_operation(compiled);
    if (peer < 0 || peer >= s->ranks + compiled->remote_rank_count)
        abort_compilation(compiled, "%s rank %d, but the ranks are 0 to %d",
                          kind == STEP_SEND ? "sends to" : "receives from", peer, s->ranks - 1);
    struct schedule_step step = {
        kind, builder->round, resolve_span(compiled, span), span.count, {peer}};
    for (int i = 0; i < step.count; i++)
        record_slot_transfer(compiled, kind, step.first + i);

    if (builder->transfer_count == builder->transfer_capacity) {
        builder->transfer_capacity = max(8, 2 * builder->transfer_capacity);
        builder->transfers =
            reallocate(builder->transfers, builder->transfer_capacity, sizeof *builder->transfers);
    }
    int order = builder->transfer_count++;
    int *message = get_message_id(builder, &step);
    if (!*message)
        *message = order + 1;
    if (order > 0 && *message < builder->transfers[order - 1].message)
        builder->sorted = false;
    builder->transfers[order] = (struct pending_transfer){step, *message, order};
}

static void add_local_step(struct schedule *s, enum step_kind kind, struct span from,
                           struct span to)
{
    struct compiled_schedule *compiled = get_compiled_schedule(s);
    count_operation(compiled);
    if (from.count != to.count)
        abort_compilation(
            compiled, "has a local step whose source has %d blocks and whose destination has %d",
            from.count, to.count);
    struct schedule_step step = {kind,
                                 compiled->builder->round,
                                 resolve_span(compiled, to),
                                 to.count,
                                 {resolve_span(compiled, from)}};
    if (step.from != step.first && abs(step.from - step.first) < step.count)
        abort_compilation(compiled, "has a buffer race: the two spans of a local step overlap");
    for (int i = 0; i < step.count; i++) {
        record_slot_read(compiled, kind, step.from + i);
        if (kind == STEP_COMBINE) {
            check_can_combine(compiled);
            record_slot_read(compiled, kind, step.first + i);
        }
        record_slot_write(compiled, "overwrites", step.first + i);
    }
    append_step(compiled, step);
}

static int compare_by_message(const void *a, const void *b)
{
    const struct pending_transfer *left = a, *right = b;
    return left->message != right->message ? left->message - right->message
                                           : left->order - right->order;
}

static void close_round(struct schedule *s)
{
    struct compiled_schedule *compiled = get_compiled_schedule(s);
    struct schedule_builder *builder = compiled->builder;
    count_operation(compiled);
    if (!builder->sorted)
        qsort(builder->transfers, builder->transfer_count, sizeof *builder->transfers,
              compare_by_message);
    for (int i = 0; i < builder->transfer_count; i++) {
        *get_message_id(builder, &builder->transfers[i].step) = 0;
        append_step(compiled, builder->transfers[i].step);
    }
    builder->transfer_count = 0;
    builder->sorted = true;
    builder->round++;
}

static void set_block_count(struct schedule *s, int count)
{
    struct compiled_schedule *compiled = get_compiled_schedule(s);
    count_operation(compiled);
    if (count == s->blocks)
        return;
    if (!collective_is_splittable(compiled->kind))
        abort_compilation(compiled,
                          "calls cut_into with count = %d, but the blocks of %s are fixed", count,
                          collective_get_name(compiled->kind));
    if (compiled->step_count || compiled->builder->transfer_count)
        abort_compilation(compiled, "calls cut_into with count = %d after its first step", count);
    if (count < 1 || count > SCHEDULE_MAX_BLOCKS)
        abort_compilation(compiled, "calls cut_into with count = %d, outside the range 1 to %d",
                          count, SCHEDULE_MAX_BLOCKS);
    s->blocks = count;
    init_spans_and_slots(compiled);
}

static void follow_algorithm(struct schedule *s, const char *collective, const char *name)
{
    const struct algorithm *algorithm = algorithm_find(collective, name);
    if (!algorithm)
        abort_compilation(get_compiled_schedule(s),
                          "calls follow with %.40s %.40s, which is not in the catalogue",
                          collective, name);
    algorithm->build(s);
}

static bool run_build_function(struct compiled_schedule *compiled,
                               const struct algorithm *algorithm)
{
    if (setjmp(compiled->builder->error_exit))
        return false;
    algorithm->build(&compiled->schedule);
    close_round(&compiled->schedule);
    for (int i = 0; i < compiled->output_span.count; i++) {
        int slot = schedule_get_first_slot(compiled, compiled->output_span) + i;
        if (!compiled->slots[slot].has_data)
            abort_compilation(compiled, "ends without %s",
                              schedule_format_slot(compiled, slot).text);
    }
    return true;
}

bool schedule_compile(struct compiled_schedule *compiled, const struct algorithm *algorithm,
                      const struct collective *call)
{
    static const struct schedule_calls calls = {add_transfer_step, add_local_step, close_round,
                                                set_block_count, follow_algorithm};
    int count = call->kind == BARRIER                  ? 0
                : collective_is_splittable(call->kind) ? 1
                                                       : call->rank_count;
    struct schedule_builder builder = {
        .round = 1,
        .sorted = true,
        .message_ids = allocate(call->rank_count + call->remote_rank_count, 2 * sizeof(int)),
    };
    *compiled = (struct compiled_schedule){
        .schedule = {call->rank, call->rank_count, call->remote_rank_count ? 0 : call->root, count,
                     &calls},
        .kind = call->kind,
        .irregular = call->irregular,
        .remote_rank_count = call->remote_rank_count,
        .remote_root = call->root,
        .builder = &builder,
    };
    init_spans_and_slots(compiled);
    bool succeeded = run_build_function(compiled, algorithm);
    free(builder.transfers);
    free(builder.message_ids);
    compiled->builder = nullptr;
    return succeeded;
}

void schedule_free(struct compiled_schedule *compiled)
{
    free(compiled->steps);
    free(compiled->slots);
}

int schedule_find_message_end(const struct compiled_schedule *compiled, int first)
{
    const struct schedule_step *head = &compiled->steps[first];
    assert(first < compiled->step_count && !step_is_local(head));
    int end = first + 1;
    while (end < compiled->step_count && compiled->steps[end].round == head->round &&
           compiled->steps[end].peer == head->peer &&
           (compiled->steps[end].kind == STEP_SEND) == (head->kind == STEP_SEND))
        end++;
    return end;
}
