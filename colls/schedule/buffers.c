/*
 * A block stays in the input buffer until it is modified. A result block is written directly to the
 * output buffer. Any other block is in a reference-counted scratch buffer, which is freed after the
 * block's last use. Filled scratch is immutable, so copying a block in it only adds a reference.
 */
#include "colls/schedule/buffers.h"

#include <stdlib.h>

enum { PACK_STEP_BYTES = 32 * KIB };

struct scratch_buffer {
    int reference_count;
    alignas(max_align_t) char bytes[];
};

static struct buffer_range allocate_scratch_range(int64_t bytes)
{
    struct scratch_buffer *scratch = reallocate(nullptr, 1, sizeof *scratch + bytes);
    scratch->reference_count = 1;
    return (struct buffer_range){.address = scratch->bytes, .bytes = bytes, .scratch = scratch};
}

static struct buffer_range retain_range(struct buffer_range range)
{
    if (range.scratch)
        range.scratch->reference_count++;
    return range;
}

static void release_range(struct buffer_range *range)
{
    assert(!range->scratch || range->scratch->reference_count > 0);
    if (range->scratch && --range->scratch->reference_count == 0)
        free(range->scratch);
    range->scratch = nullptr;
}

static struct buffer_range make_subrange(struct buffer_range range, int64_t offset, int64_t bytes)
{
    range.offset += offset;
    range.bytes = bytes;
    return range;
}

static char *get_range_address(struct buffer_range range)
{
    return (char *)((intptr_t)range.address + range.offset);
}

static struct block get_enclosing_block(struct buffer_range range)
{
    return (struct block){range.address, range.offset + range.bytes, range.layout};
}

static bool is_range_at_distance(struct buffer_range range, struct buffer_range other,
                                 int64_t distance)
{
    if (range.layout || other.layout)
        return range.layout == other.layout && range.address == other.address &&
               range.offset == other.offset + distance;
    return (intptr_t)get_range_address(range) == (intptr_t)get_range_address(other) + distance;
}

/* Extends `whole` over `next` if `next` directly follows it. Returns false otherwise. */
static bool try_extend_range(struct buffer_range *whole, struct buffer_range next)
{
    if (whole->bytes == 0)
        *whole = next;
    else if (next.bytes == 0 || is_range_at_distance(next, *whole, whole->bytes))
        whole->bytes += next.bytes;
    else
        return false;
    return true;
}

/* Returns the bytes of `range`: in place if contiguous, else packed into `pack_buffer`. */
static const char *get_packed_bytes(const struct schedule_state *state, struct buffer_range range,
                                    char *pack_buffer)
{
    if (!range.layout)
        return get_range_address(range);
    block_read(state->call, get_enclosing_block(range), range.offset, pack_buffer, range.bytes);
    return pack_buffer;
}

static void copy_range(const struct schedule_state *state, struct buffer_range to,
                       struct buffer_range from)
{
    if (!to.layout && !from.layout) {
        if (to.bytes)
            memmove(get_range_address(to), get_range_address(from), to.bytes);
    } else if (!to.layout) {
        get_packed_bytes(state, from, get_range_address(to));
    } else {
        char pack_buffer[PACK_STEP_BYTES];
        int64_t stride = from.layout ? PACK_STEP_BYTES : to.bytes;
        for (int64_t offset = 0; offset < to.bytes; offset += stride) {
            struct buffer_range part = make_subrange(from, offset, min(stride, to.bytes - offset));
            block_write(state->call, get_enclosing_block(to), to.offset + offset,
                        get_packed_bytes(state, part, pack_buffer), part.bytes);
        }
    }
}

static void combine_ranges(const struct schedule_state *state, struct buffer_range out,
                           struct buffer_range left, struct buffer_range right)
{
    const struct reduction_op *reduction = &state->call->reduction;
    int64_t element_bytes = reduction->element_bytes;
    bool needs_packing = out.layout || left.layout || right.layout;
    int64_t stride =
        needs_packing ? min(out.bytes, round_up(PACK_STEP_BYTES, element_bytes)) : out.bytes;
    char *pack_buffer = needs_packing ? reallocate(nullptr, 2, stride + 1) : nullptr;
    for (int64_t offset = 0; offset < out.bytes; offset += stride) {
        int64_t bytes = min(stride, out.bytes - offset);
        const char *a = get_packed_bytes(state, make_subrange(left, offset, bytes), pack_buffer);
        const char *b = get_packed_bytes(state, make_subrange(right, offset, bytes),
                                         pack_buffer ? pack_buffer + stride : nullptr);
        char *result = out.layout ? pack_buffer : get_range_address(out) + offset;
        reduction->combine(result, a, b, bytes / element_bytes, reduction);
        if (out.layout)
            block_write(state->call, get_enclosing_block(out), out.offset + offset, result, bytes);
    }
    free(pack_buffer);
}

/* The range of the schedule's block `index` in `array`, which is the call's input or output. */
static struct buffer_range get_block_range(const struct schedule_state *state,
                                           const struct block_array *array, int index)
{
    struct buffer_range range = make_buffer_range(array->first);
    if (collective_is_splittable(state->compiled->kind)) {
        int64_t element_bytes =
            state->compiled->kind == BCAST ? 1 : state->call->reduction.element_bytes;
        int64_t element_count = range.bytes / element_bytes,
                count = state->compiled->schedule.blocks;
        int64_t base_count = element_count / count, remainder = element_count % count;
        return make_subrange(range, (index * base_count + min(index, remainder)) * element_bytes,
                             (base_count + (index < remainder)) * element_bytes);
    }
    index = array->count > 1 ? index : 0;
    /* Regular noncontiguous blocks form one packed stream, so adjacent blocks can share a range. */
    if (range.layout && !array->blocks)
        return make_subrange(range, index * range.bytes, range.bytes);
    return make_buffer_range(get_block(array, index));
}

static int get_block_index(const struct schedule_state *state, int slot)
{
    return slot % state->compiled->schedule.blocks;
}

static bool is_output_slot(const struct schedule_state *state, int slot)
{
    return schedule_span_contains(state->compiled, state->compiled->output_span, slot);
}

static struct buffer_range get_output_range(const struct schedule_state *state, int slot)
{
    return get_block_range(state, &state->call->output, get_block_index(state, slot));
}

static int64_t get_slot_bytes(const struct schedule_state *state, int slot)
{
    const struct compiled_schedule *compiled = state->compiled;
    int index = get_block_index(state, slot);
    bool by_output = is_output_slot(state, slot) || !compiled->input_span.count ||
                     (!schedule_span_contains(compiled, compiled->input_span, index) &&
                      is_output_slot(state, index));
    return get_block_range(state, by_output ? &state->call->output : &state->call->input, index)
        .bytes;
}

/* Whether `slot` is part of the output, and no live input occupies its range in `round`. */
static bool is_output_writable(const struct schedule_state *state, int slot, int round)
{
    if (!is_output_slot(state, slot))
        return false;
    if (state->call->in_place && state->compiled->kind == ALLTOALL)
        return state->compiled->slots[get_block_index(state, slot)].access_round < round;
    return !(state->call->in_place && state->compiled->kind == REDUCE_SCATTER);
}

/* Takes ownership of the reference to `range`. */
static void set_slot_data(struct schedule_state *state, int slot, struct buffer_range range)
{
    release_range(&state->slot_data[slot]);
    state->slot_data[slot] = range;
}

static bool check_sizes_match(struct schedule_state *state, struct buffer_range to,
                              struct buffer_range from)
{
    if (!state->failed && to.bytes != from.bytes) {
        state->failed = true;
        state->source_bytes = from.bytes;
        state->destination_bytes = to.bytes;
    }
    return !state->failed;
}

static void move_to_output(struct schedule_state *state, int slot)
{
    struct buffer_range output = get_output_range(state, slot), range = state->slot_data[slot];
    if (range.bytes < output.bytes && collective_accepts_short_blocks(state->call))
        output.bytes = range.bytes;
    enum collective_kind kind = state->compiled->kind;
    bool is_in_place = state->call->in_place &&
                       (kind == GATHER || kind == SCATTER || kind == ALLGATHER) &&
                       slot == state->call->rank;
    if (check_sizes_match(state, output, range) && !is_in_place &&
        !is_range_at_distance(output, range, 0))
        copy_range(state, output, range);
    set_slot_data(state, slot, output);
}

static void copy_slot(struct schedule_state *state, int to, int from)
{
    struct buffer_range range = state->slot_data[from];
    bool may_change = !range.scratch && (state->call->in_place || is_output_slot(state, from));
    struct buffer_range copy =
        may_change ? allocate_scratch_range(range.bytes) : retain_range(range);
    if (may_change)
        copy_range(state, copy, range);
    set_slot_data(state, to, copy);
}

/* `reusable` is null, or an operand in scratch that no slot references and may be overwritten. */
static void combine_into_slot(struct schedule_state *state, int slot, int round,
                              struct buffer_range left, struct buffer_range right,
                              const struct buffer_range *reusable)
{
    struct buffer_range out = is_output_writable(state, slot, round) ? get_output_range(state, slot)
                              : reusable ? retain_range(*reusable)
                                         : allocate_scratch_range(right.bytes);
    if (check_sizes_match(state, left, right) && check_sizes_match(state, out, right))
        combine_ranges(state, out, left, right);
    set_slot_data(state, slot, out);
}

static void run_local_step(struct schedule_state *state, const struct schedule_step *step)
{
    for (int i = 0; i < step->count; i++) {
        int slot = step->first + i;
        if (step->kind == STEP_COPY)
            copy_slot(state, slot, step->from + i);
        else
            combine_into_slot(state, slot, step->round, state->slot_data[step->from + i],
                              state->slot_data[slot], nullptr);
    }
}

static int count_blocks(const struct schedule_step *first, const struct schedule_step *end)
{
    int count = 0;
    for (const struct schedule_step *step = first; step < end; step++)
        count += step->count;
    return count;
}

/*
 * A message does not record its block boundaries. The receiver divides it equally in a regular
 * call, and by its own counts in an irregular one. Sets state->failed if short blocks make that
 * wrong.
 */
static void check_block_sizes(struct schedule_state *state, const struct schedule_step *first,
                              const struct schedule_step *end)
{
    if (state->failed || !collective_accepts_short_blocks(state->call) ||
        count_blocks(first, end) == 1)
        return;
    for (const struct schedule_step *step = first; step < end; step++)
        for (int slot = step->first; slot < step->first + step->count; slot++)
            if (state->slot_data[slot].bytes != (state->call->irregular
                                                     ? get_slot_bytes(state, slot)
                                                     : state->slot_data[first->first].bytes))
                state->failed = state->has_ambiguous_message = true;
}

/* Packs the blocks into scratch unless they are adjacent. */
static struct buffer_range prepare_send_range(struct schedule_state *state,
                                              const struct schedule_step *first,
                                              const struct schedule_step *end)
{
    struct buffer_range whole = {};
    bool is_contiguous = true;
    check_block_sizes(state, first, end);
    int64_t bytes = 0;
    for (const struct schedule_step *step = first; step < end; step++)
        for (int slot = step->first; slot < step->first + step->count; slot++) {
            is_contiguous = is_contiguous && try_extend_range(&whole, state->slot_data[slot]);
            bytes += state->slot_data[slot].bytes;
        }
    if (is_contiguous)
        return retain_range(whole);

    whole = allocate_scratch_range(bytes);
    bytes = 0;
    for (const struct schedule_step *step = first; step < end; step++)
        for (int slot = step->first; slot < step->first + step->count; slot++) {
            copy_range(state, make_subrange(whole, bytes, state->slot_data[slot].bytes),
                       state->slot_data[slot]);
            bytes += state->slot_data[slot].bytes;
        }
    return whole;
}

/* Whether this rank's counts show that the blocks are shorter than their output ranges. */
static bool expects_short_blocks(const struct collective *call)
{
    return collective_accepts_short_blocks(call) && !call->irregular && call->input.count &&
           call->input.first.bytes < call->output.first.bytes;
}

static struct schedule_transfer prepare_receive_transfer(struct schedule_state *state,
                                                         const struct schedule_step *first,
                                                         const struct schedule_step *end)
{
    struct buffer_range whole = {};
    int count = count_blocks(first, end);
    /*
     * Received directly, a short block would be followed by the next one inside its output range.
     */
    bool direct = count == 1 || !expects_short_blocks(state->call);
    int64_t bytes = 0;
    for (const struct schedule_step *step = first; step < end; step++)
        for (int slot = step->first; slot < step->first + step->count; slot++) {
            direct = direct && step->kind == STEP_RECEIVE &&
                     is_output_writable(state, slot, step->round) &&
                     try_extend_range(&whole, get_output_range(state, slot));
            bytes += get_slot_bytes(state, slot);
        }
    bool may_be_short = collective_accepts_short_blocks(state->call) &&
                        (count == 1 || !(direct || state->call->irregular));
    return (struct schedule_transfer){.peer = first->peer,
                                      .data = direct ? whole : allocate_scratch_range(bytes),
                                      .short_block_count = may_be_short ? count : 0};
}

static void process_received_blocks(struct schedule_state *state,
                                    const struct schedule_transfer *transfer,
                                    const struct schedule_step *first,
                                    const struct schedule_step *end)
{
    struct buffer_range message = transfer->data;
    int64_t offset = 0;
    for (const struct schedule_step *step = first; step < end; step++)
        for (int slot = step->first; slot < step->first + step->count; slot++) {
            int64_t bytes = transfer->short_block_count
                                ? message.bytes / transfer->short_block_count
                                : get_slot_bytes(state, slot);
            struct buffer_range received = make_subrange(message, offset, bytes);
            struct buffer_range own = state->slot_data[slot];
            offset += received.bytes;
            if (step->kind == STEP_RECEIVE) {
                set_slot_data(state, slot, retain_range(received));
                if (is_output_writable(state, slot, step->round + 1))
                    move_to_output(state, slot);
            } else if (step->peer < state->compiled->schedule.rank) {
                combine_into_slot(state, slot, step->round, received, own, &received);
            } else {
                combine_into_slot(state, slot, step->round, own, received, &received);
            }
        }
}

static void release_dead_slots(struct schedule_state *state, int first, int count, int round)
{
    const struct compiled_schedule *compiled = state->compiled;
    for (int slot = first; slot < first + count; slot++) {
        if (compiled->slots[slot].access_round > round || is_output_slot(state, slot))
            continue;
        release_range(&state->slot_data[slot]);
        /* With MPI_IN_PLACE, the range of a sent outgoing block is free for the incoming one. */
        int incoming_slot = schedule_get_first_slot(compiled, incoming(slot));
        if (compiled->kind == ALLTOALL && slot < compiled->schedule.blocks &&
            state->slot_data[incoming_slot].scratch)
            move_to_output(state, incoming_slot);
    }
}

static void finish_round(struct schedule_state *state)
{
    const struct schedule_step *steps = state->compiled->steps;
    struct schedule_transfer *transfer = state->transfers;
    for (int index = state->round_first, end; index < state->round_end; index = end) {
        end = index + 1;
        if (step_is_local(&steps[index]))
            continue;
        end = schedule_find_message_end(state->compiled, index);
        if (!transfer->sending)
            process_received_blocks(state, transfer, &steps[index], &steps[end]);
        release_range(&transfer++->data);
    }
    for (int index = state->round_first; index < state->round_end; index++) {
        release_dead_slots(state, steps[index].first, steps[index].count, steps[index].round);
        if (step_is_local(&steps[index]))
            release_dead_slots(state, steps[index].from, steps[index].count, steps[index].round);
    }
    state->transfer_count = 0;
}

static void append_transfer(struct schedule_state *state, const struct schedule_step *first,
                            const struct schedule_step *end)
{
    if (state->transfer_count == state->transfer_capacity) {
        state->transfer_capacity = max(4, 2 * state->transfer_capacity);
        state->transfers = reallocate(state->transfers, state->transfer_capacity,
                                      sizeof(struct schedule_transfer));
    }
    state->transfers[state->transfer_count++] =
        first->kind == STEP_SEND
            ? (struct schedule_transfer){.peer = first->peer,
                                         .sending = true,
                                         .data = prepare_send_range(state, first, end)}
            : prepare_receive_transfer(state, first, end);
}

static void begin_round(struct schedule_state *state)
{
    const struct compiled_schedule *compiled = state->compiled;
    int index = state->round_first = state->round_end;
    int round = compiled->steps[index].round;
    while (index < compiled->step_count && compiled->steps[index].round == round) {
        const struct schedule_step *step = &compiled->steps[index];
        if (step_is_local(step)) {
            run_local_step(state, step);
            index++;
        } else {
            index = schedule_find_message_end(compiled, index);
            append_transfer(state, step, &compiled->steps[index]);
        }
    }
    state->round_end = index;
}

void schedule_start(struct schedule_state *state, const struct compiled_schedule *compiled,
                    const struct collective *call)
{
    *state = (struct schedule_state){
        compiled, call,
        .slot_data = allocate(schedule_get_slot_count(compiled) + 1, sizeof(struct buffer_range))};
    for (int slot = compiled->input_span.first;
         slot < compiled->input_span.first + compiled->input_span.count; slot++) {
        state->slot_data[slot] = get_block_range(state, &call->input, slot);
        /* Copy the own block to the output now, so that it can be sent with adjacent blocks. */
        if (compiled->kind == ALLGATHER)
            move_to_output(state, slot);
    }
}

bool schedule_advance_round(struct schedule_state *state)
{
    const struct compiled_schedule *compiled = state->compiled;
    finish_round(state);
    if (state->round_end < compiled->step_count) {
        begin_round(state);
        return true;
    }
    for (int i = 0; i < compiled->output_span.count; i++)
        move_to_output(state, schedule_get_first_slot(compiled, compiled->output_span) + i);
    free(state->slot_data);
    free(state->transfers);
    return false;
}
