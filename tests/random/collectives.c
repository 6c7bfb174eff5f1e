/* Every collective: blocking, nonblocking or persistent, in place or not, regular or not. */
#include <stdlib.h>

#include "tests/random/program.h"

enum { MAX_WORDS = 200000, WIDTH_LCM = 60 /* a multiple of every layout's width */ };
enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORM_COUNT };

struct call {
    const struct team *team;
    enum form form;
    int root;
    bool in_place, irregular;
    struct pending_call pending;
};

#define CALL(call, Name, Iname, ...)                                                               \
    ((call)->form == BLOCKING ? MPI_##Name(__VA_ARGS__)                                            \
     : (call)->form == NONBLOCKING                                                                 \
         ? MPI_##Iname(__VA_ARGS__, &(call)->pending.request)                                      \
         : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &(call)->pending.request))

/* Data movement */

/* A buffer with one block per rank. Irregular blocks are in reverse rank order, with gaps. */
struct block_array {
    struct array *array;
    int *counts, *displacements;
    int starts[MAX_RANKS]; /* in words */
};

static struct block_array create_block_array(struct call *call, int array_index, const int *words)
{
    int size = call->team->size, total = 0;
    const struct layout *layout =
        choose_layout(call->irregular ? WIDTH_LCM : words[0], draw_local_int);
    struct block_array blocks = {.array = &call->pending.arrays[array_index],
                                 .counts = call->pending.count_arrays + 2 * array_index * size,
                                 .displacements =
                                     call->pending.count_arrays + (2 * array_index + 1) * size};
    for (int i = 0; i < size; i++) {
        int rank = call->irregular ? size - 1 - i : i;
        blocks.starts[rank] = total;
        blocks.counts[rank] = words[rank] / layout->width;
        blocks.displacements[rank] = total / layout->width;
        total += words[rank] + (call->irregular ? layout->width * draw_local_int(2) : 0);
    }
    *blocks.array = array_create(layout, total);
    return blocks;
}

static struct array *create_block(struct call *call, int array_index, int word_count)
{
    call->pending.arrays[array_index] =
        array_create(choose_layout(word_count, draw_local_int), word_count);
    return &call->pending.arrays[array_index];
}

#define REGULAR_ARGS(blocks)                                                                       \
    (blocks).array->memory, (blocks).counts[0], (blocks).array->layout->type
#define IRREGULAR_ARGS(blocks)                                                                     \
    (blocks).array->memory, (blocks).counts, (blocks).displacements, (blocks).array->layout->type

static void choose_lengths(const struct call *call, int *words, int count)
{
    int max_words = MAX_WORDS / call->team->size, common = draw_common_length(max_words);
    for (int i = 0; i < count; i++)
        words[i] =
            call->irregular ? draw_common_length(max_words / WIDTH_LCM) / 4 * WIDTH_LCM : common;
}

static void start_barrier(struct call *call)
{
    CALL(call, Barrier, Ibarrier, call->team->comm);
}

static void start_bcast(struct call *call)
{
    int word_count = draw_common_length(MAX_WORDS);
    struct array *array = create_block(call, 0, word_count);
    (call->team->rank == call->root ? array_fill : array_expect)(array, 0, 0, word_count);
    CALL(call, Bcast, Ibcast, BUFFER_ARGS(*array), call->root, call->team->comm);
}

static void start_gather(struct call *call)
{
    const struct team *team = call->team;
    int words[MAX_RANKS] = {}, my_rank = team->rank, root = call->root;
    choose_lengths(call, words, team->size);
    bool is_allgather = draw_common_int(2), receives = is_allgather || my_rank == root;
    struct array in = *create_block(call, 0, words[my_rank]);
    struct block_array out = create_block_array(call, 1, words);
    array_fill(&in, 0, my_rank, words[my_rank]);
    for (int rank = 0; rank < team->size && receives; rank++)
        array_expect(out.array, out.starts[rank], rank, words[rank]);
    if (call->in_place && receives) {
        array_fill(out.array, out.starts[my_rank], my_rank, words[my_rank]);
        in.memory = MPI_IN_PLACE;
    }
    if (is_allgather && call->irregular)
        CALL(call, Allgatherv, Iallgatherv, BUFFER_ARGS(in), IRREGULAR_ARGS(out), team->comm);
    else if (is_allgather)
        CALL(call, Allgather, Iallgather, BUFFER_ARGS(in), REGULAR_ARGS(out), team->comm);
    else if (call->irregular)
        CALL(call, Gatherv, Igatherv, BUFFER_ARGS(in), IRREGULAR_ARGS(out), root, team->comm);
    else
        CALL(call, Gather, Igather, BUFFER_ARGS(in), REGULAR_ARGS(out), root, team->comm);
}

static void start_scatter(struct call *call)
{
    const struct team *team = call->team;
    int words[MAX_RANKS] = {}, my_rank = team->rank, root = call->root;
    choose_lengths(call, words, team->size);
    struct block_array in = create_block_array(call, 0, words);
    struct array out = *create_block(call, 1, words[my_rank]);
    for (int rank = 0; rank < team->size && my_rank == root; rank++)
        array_fill(in.array, in.starts[rank], rank, words[rank]);
    if (call->in_place && my_rank == root)
        out.memory = MPI_IN_PLACE;
    else
        array_expect(&out, 0, my_rank, words[my_rank]);
    if (call->irregular)
        CALL(call, Scatterv, Iscatterv, IRREGULAR_ARGS(in), BUFFER_ARGS(out), root, team->comm);
    else
        CALL(call, Scatter, Iscatter, REGULAR_ARGS(in), BUFFER_ARGS(out), root, team->comm);
}

static void start_alltoall(struct call *call)
{
    const struct team *team = call->team;
    int size = team->size, my_rank = team->rank;
    int words[MAX_RANKS * MAX_RANKS] = {}, sent[MAX_RANKS] = {}, received[MAX_RANKS] = {};
    choose_lengths(call, words, size * size);
    for (int rank = 0; rank < size; rank++) {
        sent[rank] = words[my_rank * size + rank];
        received[rank] = words[rank * size + my_rank];
        if (call->in_place)
            sent[rank] = received[rank] = rank < my_rank ? received[rank] : sent[rank];
    }
    struct block_array in = create_block_array(call, 0, sent),
                       out = create_block_array(call, 1, received);
    struct block_array *filled = call->in_place ? &out : &in;
    for (int rank = 0; rank < size; rank++) {
        array_fill(filled->array, filled->starts[rank], my_rank * size + rank, sent[rank]);
        array_expect(out.array, out.starts[rank], rank * size + my_rank, received[rank]);
    }
    struct array in_place = {.layout = in.array->layout, .memory = MPI_IN_PLACE};
    if (call->in_place)
        in.array = &in_place;
    if (call->irregular)
        CALL(call, Alltoallv, Ialltoallv, IRREGULAR_ARGS(in), IRREGULAR_ARGS(out), team->comm);
    else
        CALL(call, Alltoall, Ialltoall, REGULAR_ARGS(in), REGULAR_ARGS(out), team->comm);
}

/* Reductions */

static thread_local MPI_Op composition;

/* A word encodes the map x -> high * x + low. Composition is associative, not commutative. */
static uint32_t compose_maps(uint32_t left, uint32_t right)
{
    uint32_t factor = right >> 16 | 1;
    return (left >> 16 | 1) * factor << 16 | (uint16_t)((uint16_t)left * factor + right);
}

static void compose_map_arrays(void *in, void *inout, int *count, MPI_Datatype *type)
{
    const struct layout *layout = find_layout(*type);
    for (int i = 0; i < *count * layout->width; i++) {
        uint32_t *right = (uint32_t *)inout + get_word_offset(layout, i);
        *right = compose_maps(((uint32_t *)in)[get_word_offset(layout, i)], *right);
    }
}

void create_reduction_op(void)
{
    MPI_Op_create(compose_map_arrays, false, &composition);
}

void free_reduction_op(void)
{
    MPI_Op_free(&composition);
}

static uint32_t compute_expected_reduction(MPI_Op op, int rank_count, int index)
{
    uint32_t left = generate_word(0, index);
    for (int rank = 1; rank < rank_count; rank++) {
        uint32_t right = generate_word(rank, index);
        left = op == MPI_SUM    ? left + right
               : op == MPI_BXOR ? left ^ right
               : op == MPI_MAX  ? (left > right ? left : right)
                                : compose_maps(left, right);
    }
    return left;
}

static void start_reduction(struct call *call)
{
    enum {
        REDUCE,
        ALLREDUCE,
        SCAN,
        EXSCAN,
        REDUCE_SCATTER,
        KIND_COUNT
    } kind = draw_common_int(KIND_COUNT);
    const struct team *team = call->team;
    int my_rank = team->rank, words[MAX_RANKS] = {}, first = 0, total = 0;
    choose_lengths(call, words, team->size);
    const struct layout *layout =
        choose_layout(call->irregular ? WIDTH_LCM : words[0], draw_common_int);
    MPI_Op op = (MPI_Op[]){MPI_SUM, MPI_BXOR, MPI_MAX, composition}[draw_common_int(4)];
    if (layout->type != MPI_UINT32_T)
        op = composition;
    int *counts = call->pending.count_arrays;
    for (int rank = 0; rank < team->size; rank++) {
        first += kind == REDUCE_SCATTER && rank < my_rank ? words[rank] : 0;
        total += words[rank];
        counts[rank] = words[rank] / layout->width;
    }
    int rank_count = kind == SCAN ? my_rank + 1 : kind == EXSCAN ? my_rank : team->size;
    int result_words = kind == REDUCE_SCATTER ? words[my_rank] : total;
    bool receives = kind != REDUCE || my_rank == call->root, in_place = call->in_place && receives;

    struct array *in = &call->pending.arrays[0], *out = in_place ? in : in + 1;
    *in = array_create(layout, total);
    array_fill(in, 0, my_rank, total);
    if (!in_place)
        *out = array_create(layout, result_words);
    for (int i = 0; i < result_words && receives && rank_count; i++)
        out->expected[get_word_offset(layout, i)] =
            compute_expected_reduction(op, rank_count, first + i);

    const void *send_buffer = in_place ? MPI_IN_PLACE : in->memory;
#define OPERANDS(count) send_buffer, out->memory, count, layout->type, op
    if (kind == REDUCE)
        CALL(call, Reduce, Ireduce, OPERANDS(in->count), call->root, team->comm);
    else if (kind == ALLREDUCE)
        CALL(call, Allreduce, Iallreduce, OPERANDS(in->count), team->comm);
    else if (kind == SCAN)
        CALL(call, Scan, Iscan, OPERANDS(in->count), team->comm);
    else if (kind == EXSCAN)
        CALL(call, Exscan, Iexscan, OPERANDS(in->count), team->comm);
    else if (call->irregular)
        CALL(call, Reduce_scatter, Ireduce_scatter, OPERANDS(counts), team->comm);
    else
        CALL(call, Reduce_scatter_block, Ireduce_scatter_block, OPERANDS(counts[0]), team->comm);
}

void run_collective_step(const struct team *team)
{
    static void (*const kinds[])(struct call *) = {
        start_barrier,  start_bcast,     start_gather,    start_gather,   start_scatter,
        start_alltoall, start_reduction, start_reduction, start_reduction};
    struct call call = {.team = team, .pending.request = MPI_REQUEST_NULL};
    call.form = draw_common_int(FORM_COUNT);
    call.root = draw_common_int(team->size);
    call.in_place = draw_common_int(3) == 0;
    call.irregular = draw_common_int(2);
    call.pending.count_arrays = calloc(4 * team->size, sizeof(int));
    kinds[draw_common_int(sizeof kinds / sizeof *kinds)](&call);
    if (call.form == PERSISTENT) {
        MPI_Start(&call.pending.request);
        for (int restart_count = call.in_place ? 0 : draw_common_int(3); restart_count > 0;
             restart_count--) {
            MPI_Wait(&call.pending.request, MPI_STATUS_IGNORE);
            MPI_Start(&call.pending.request);
        }
    }
    add_pending_call(call.pending);
}
