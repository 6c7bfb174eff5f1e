/*
 * RMA on a window of a random flavor, in random kinds of epoch. Window memory is split into cells.
 */
#include <stdlib.h>
#include <string.h>

#include "tests/random/program.h"

enum { CELL_COUNT = 3, MAX_WORDS = 30000, WORD_BYTES = sizeof(uint32_t) };
enum flavor { CREATED, ALLOCATED, SHARED, DYNAMIC, FLAVOR_COUNT };
enum epoch { FENCE, PSCW, LOCK_ALL, LOCK_EACH, EPOCH_KIND_COUNT };

/*
 * In an epoch, all ranks read a cell (GET), all accumulate to it (ADD), or one origin modifies it.
 */
enum access { GET, ADD, PUT, SWAP, FETCH_AND_ADD, COMPARE_AND_SWAP, ACCESS_KIND_COUNT };

struct cell {
    const struct layout *layout;
    int word_count, start;
    enum access access;
    int origin;
};

struct window {
    const struct team *team;
    MPI_Win win;
    uint32_t *memory;
    MPI_Aint bases[MAX_RANKS]; /* MPI_Get_address results, for a dynamic window */
    struct cell cells[CELL_COUNT];
    int span, stream;
    struct array arrays[2 * CELL_COUNT * MAX_RANKS];
    int array_count;
};

/* The data streams of a cell's contents before the epoch, and of the operand from `origin`. */
static int get_initial_stream(const struct window *window, int cell, int target)
{
    return window->stream + cell * MAX_RANKS + target;
}

static int get_operand_stream(const struct window *window, int cell, int origin)
{
    return get_initial_stream(window, CELL_COUNT + cell, origin);
}

static struct array *create_origin_array(struct window *window, int word_count, bool is_contiguous,
                                         int stream, bool filled)
{
    struct array *array = &window->arrays[window->array_count++];
    *array = array_create(is_contiguous ? find_layout(MPI_UINT32_T)
                                        : choose_layout(word_count, draw_local_int),
                          word_count);
    (filled ? array_fill : array_expect)(array, 0, stream, word_count);
    return array;
}

static void access_cell(struct window *window, int index, int target, bool passive)
{
    const struct cell *cell = &window->cells[index];
    enum access access = cell->access;
    int my_rank = window->team->rank, initial_stream = get_initial_stream(window, index, target);
    if (access > ADD && my_rank != cell->origin)
        return;
    bool is_single_word = access >= FETCH_AND_ADD;
    int word_count = is_single_word ? 1 : cell->word_count;
    struct array *in = create_origin_array(window, word_count, is_single_word,
                                           get_operand_stream(window, index, my_rank), true);
    struct array *out =
        access == ADD || access == PUT
            ? in
            : create_origin_array(window, word_count, is_single_word, initial_stream, false);
    MPI_Aint displacement =
        window->bases[target] +
        (MPI_Aint)WORD_BYTES *
            (cell->start + (is_single_word ? get_word_offset(cell->layout, 0) : 0));
    MPI_Win win = window->win;
    MPI_Request request = MPI_REQUEST_NULL;
    bool with_request = passive && draw_local_int(2);
#define CALL(Name, Rname, ...) (with_request ? Rname(__VA_ARGS__, &request) : Name(__VA_ARGS__))
#define TARGET_ARGS target, displacement, cell->word_count / cell->layout->width, cell->layout->type
    if (access == GET)
        CALL(MPI_Get, MPI_Rget, BUFFER_ARGS(*out), TARGET_ARGS, win);
    else if (access == ADD)
        CALL(MPI_Accumulate, MPI_Raccumulate, BUFFER_ARGS(*in), TARGET_ARGS, MPI_SUM, win);
    else if (access == PUT)
        CALL(MPI_Put, MPI_Rput, BUFFER_ARGS(*in), TARGET_ARGS, win);
    else if (access == SWAP)
        CALL(MPI_Get_accumulate, MPI_Rget_accumulate, BUFFER_ARGS(*in), BUFFER_ARGS(*out),
             TARGET_ARGS, MPI_REPLACE, win);
    else if (access == FETCH_AND_ADD)
        MPI_Fetch_and_op(in->memory, out->memory, MPI_UINT32_T, target, displacement, MPI_SUM, win);
    else
        MPI_Compare_and_swap(in->memory, out->expected, out->memory, MPI_UINT32_T, target,
                             displacement, win);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static uint32_t compute_expected_word(const struct window *window, int index, int word)
{
    const struct cell *cell = &window->cells[index];
    uint32_t old = generate_word(get_initial_stream(window, index, window->team->rank), word);
    uint32_t operand = generate_word(get_operand_stream(window, index, cell->origin), word);
    for (int rank = 0; rank < window->team->size && cell->access == ADD; rank++)
        old += generate_word(get_operand_stream(window, index, rank), word);
    if (cell->access <= ADD || (cell->access >= FETCH_AND_ADD && word > 0))
        return old;
    return cell->access == FETCH_AND_ADD ? old + operand : operand;
}

static void access_all_targets(struct window *window, enum epoch epoch)
{
    const struct team *team = window->team;
    for (int i = 0, first = draw_local_int(team->size); i < team->size; i++) {
        int target = (first + i) % team->size;
        if (epoch == LOCK_EACH)
            MPI_Win_lock(draw_local_int(2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0,
                         window->win);
        for (int cell = 0; cell < CELL_COUNT; cell++)
            access_cell(window, cell, target, epoch >= LOCK_ALL);
        if (epoch >= LOCK_ALL && draw_local_int(2))
            MPI_Win_flush(target, window->win);
        if (epoch == LOCK_EACH)
            MPI_Win_unlock(target, window->win);
    }
    if (epoch != LOCK_EACH && draw_common_int(3) == 0)
        (draw_common_int(2) ? run_collective_step : run_message_step)(team);
}

static void run_epoch(struct window *window)
{
    enum epoch epoch = draw_common_int(EPOCH_KIND_COUNT);
    MPI_Win win = window->win;
    MPI_Group group;
    MPI_Win_get_group(win, &group);
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
        access_all_targets(window, epoch);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (epoch == PSCW) {
        MPI_Win_post(group, 0, win);
        MPI_Win_start(group, 0, win);
        access_all_targets(window, epoch);
        MPI_Win_complete(win);
        MPI_Win_wait(win);
    } else {
        MPI_Barrier(window->team->comm);
        if (epoch == LOCK_ALL)
            MPI_Win_lock_all(0, win);
        access_all_targets(window, epoch);
        if (epoch == LOCK_ALL)
            MPI_Win_unlock_all(win);
        MPI_Barrier(window->team->comm);
    }
    MPI_Group_free(&group);
}

static void check_epoch(struct window *window)
{
    uint32_t *expected = calloc(window->span, WORD_BYTES);
    memset(window->memory, 0, (size_t)window->span * WORD_BYTES);
    for (int index = 0; index < CELL_COUNT; index++) {
        struct cell *cell = &window->cells[index];
        cell->access = draw_common_int(cell->word_count ? ACCESS_KIND_COUNT : FETCH_AND_ADD);
        cell->origin = draw_common_int(window->team->size);
        for (int word = 0; word < cell->word_count; word++) {
            int offset = cell->start + get_word_offset(cell->layout, word);
            window->memory[offset] =
                generate_word(get_initial_stream(window, index, window->team->rank), word);
            expected[offset] = compute_expected_word(window, index, word);
        }
    }
    run_epoch(window);
    check_condition(memcmp(window->memory, expected, (size_t)window->span * WORD_BYTES) == 0,
                    "window->memory differs from `expected` after the epoch");
    while (window->array_count)
        array_check(&window->arrays[--window->array_count]);
    free(expected);
    window->stream += 2 * CELL_COUNT * MAX_RANKS;
}

void run_window_step(const struct team *team)
{
    struct window window = {.team = team, .span = 1};
    for (struct cell *cell = window.cells; cell < window.cells + CELL_COUNT; cell++) {
        cell->word_count = draw_common_length(MAX_WORDS);
        cell->layout = choose_layout(cell->word_count, draw_common_int);
        cell->start = window.span;
        window.span += cell->word_count / cell->layout->width * cell->layout->extent;
    }
    enum flavor flavor = draw_common_int(FLAVOR_COUNT);
    MPI_Aint bytes = (MPI_Aint)window.span * WORD_BYTES, base;
    struct array backing = array_create(find_layout(MPI_UINT32_T), window.span);
    window.memory = backing.memory;
    if (flavor == CREATED) {
        MPI_Win_create(window.memory, bytes, 1, MPI_INFO_NULL, team->comm, &window.win);
    } else if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, team->comm, &window.win);
        MPI_Win_attach(window.win, window.memory, bytes);
        MPI_Get_address(window.memory, &base);
        MPI_Allgather(&base, 1, MPI_AINT, window.bases, 1, MPI_AINT, team->comm);
    } else {
        (flavor == SHARED ? MPI_Win_allocate_shared : MPI_Win_allocate)(
            bytes, 1, MPI_INFO_NULL, team->comm, &window.memory, &window.win);
    }
    for (int epoch_count = 1 + draw_common_int(3); epoch_count > 0; epoch_count--)
        check_epoch(&window);
    if (flavor == DYNAMIC)
        MPI_Win_detach(window.win, window.memory);
    MPI_Win_free(&window.win);
    /* check_epoch has verified the window, so only the guard word after it is compared. */
    memcpy(backing.expected, backing.memory, bytes);
    array_check(&backing);
}
