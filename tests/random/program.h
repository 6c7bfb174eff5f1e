/*
 * A self-checking random MPI program.
 *
 * All ranks execute the same seeded sequence of steps. A rank's input to a step is the pure
 * function generate_word, so each rank computes its expected output serially. A step may leave
 * requests pending, which then overlap with later steps of any kind. No run can deadlock: a rank
 * waits only for steps up to its current one, which every other rank will reach.
 */
#pragma once

#include <mpi.h>
#include <stdint.h>

enum { MAX_RANKS = 32, MAX_WIDTH = 6 };

/*
 * Return a random number from 0 to bound - 1. Within a step, draw_common_int yields the same
 * sequence on all ranks, and draw_local_int a different one on each.
 */
int draw_common_int(int bound);
int draw_local_int(int bound);

/* Returns a word count up to about `max_words`, roughly log-uniform and equal on all ranks. */
int draw_common_length(int max_words);

/* Returns word `index` of data stream `stream` in the current step. */
uint32_t generate_word(int stream, int index);

void check_condition(bool condition, const char *error_message);

/* A datatype of 32-bit words, with a type map computed independently of the library. */
struct layout {
    MPI_Datatype type;
    int width, extent; /* in words: the size, and the extent with gaps */
    int offsets[MAX_WIDTH];
};

void create_layouts(void);
void free_layouts(void);
/* Returns a random layout whose width divides `argument_count`. */
const struct layout *choose_layout(int word_count, int (*draw)(int bound));
const struct layout *find_layout(MPI_Datatype type);

static inline int get_word_offset(const struct layout *layout, int index)
{
    return index / layout->width * layout->extent + layout->offsets[index % layout->width];
}

/* A buffer and its expected final contents, including the gaps. */
struct array {
    const struct layout *layout;
    int count, span; /* in elements; in words, including gaps */
    uint32_t *memory, *expected;
    bool uses_alloc_mem;
    int step;
};

#define BUFFER_ARGS(array) (array).memory, (array).count, (array).layout->type

struct array array_create(const struct layout *layout, int word_count);
/* Store the start of `stream` at word `start`. array_expect stores only to `expected`. */
void array_fill(struct array *array, int start, int stream, int word_count);
void array_expect(struct array *array, int start, int stream, int word_count);
/* Compares `memory` with `expected` and frees both. A zero-initialized array is a no-op. */
void array_check(struct array *array);

/* A started MPI call, with the buffers to check at its completion. */
struct pending_call {
    MPI_Request request;
    struct array arrays[2];
    int *count_arrays; /* counts and displacements, freed at completion */
    bool is_receive;
    int source, tag;
};

/* Checks `pending` now if its request is null, otherwise at a random later step. */
void add_pending_call(struct pending_call pending);
void check_pending_call(struct pending_call *pending, const MPI_Status *status);

/* Returns MPI_COMM_WORLD, or this thread's endpoint if threads are ranks. */
MPI_Comm get_world_comm(void);

/* A communicator, with its members' world ranks computed independently of the library. */
struct team {
    MPI_Comm comm;
    int rank, size;
    int members[MAX_RANKS];
};

/* The kinds of step. */
void run_message_step(const struct team *team);
void run_collective_step(const struct team *team);
void run_neighbor_step(const struct team *team);
void run_window_step(const struct team *team);
void run_file_step(const struct team *team);
struct team team_derive(const struct team *parent);

void create_reduction_op(void);
void free_reduction_op(void);
