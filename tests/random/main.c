/*
 * Usage: random_program SEED STEPS [messages|collectives|neighbors|windows|files]. Creates files in
 * the working directory. If SEED is a multiple of 8, threads are the ranks. If a kind of step is
 * specified, each process prints its pid after all have initialized.
 */
#include <mini_mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/random/program.h"

enum {
    TEAM_COUNT = 5,
    MAX_THREADS = 3,
    MAX_PENDING = 256,
    GAP_BYTE = 0x5a,
    STATUS_OUT_OF_MEMORY = 4
};

static int seed, step_count;
static const char *selected_kind; /* null selects all kinds of step */

static thread_local MPI_Comm world;
static thread_local int step, world_rank;
static thread_local uint64_t step_key, common_state, local_state;

/* Random numbers */

static uint64_t mix_bits(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static void begin_step(void)
{
    common_state = step_key = mix_bits((uint64_t)seed << 32 | ++step);
    local_state = mix_bits(step_key + world_rank);
}

int draw_common_int(int bound)
{
    return (int)(mix_bits(++common_state) % bound);
}

int draw_local_int(int bound)
{
    return (int)(mix_bits(++local_state) % bound);
}

int draw_common_length(int max_words)
{
    int bound = max_words >> draw_common_int(20), word_count = draw_common_int(bound + 2);
    /* More layout widths divide a multiple of 12 or 60. */
    int multiple = (int[]){1, 12, 60}[draw_common_int(word_count > 100 ? 3 : 2)];
    return (word_count + multiple - 1) / multiple * multiple;
}

uint32_t generate_word(int stream, int index)
{
    return mix_bits(step_key + ((uint64_t)stream << 32) + index);
}

void check_condition(bool condition, const char *error_message)
{
    if (condition)
        return;
    fprintf(stderr, "seed %d, step %d, rank %d: %s\n", seed, step, world_rank, error_message);
    MPI_Abort(MPI_COMM_WORLD, 3);
}

/* Arrays */

static void *allocate_or_abort(size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory)
        MPI_Abort(MPI_COMM_WORLD, STATUS_OUT_OF_MEMORY);
    return memory;
}

struct array array_create(const struct layout *layout, int word_count)
{
    struct array array = {layout, word_count / layout->width, .uses_alloc_mem = draw_local_int(2),
                          .step = step};
    array.span = array.count * layout->extent + 1;
    size_t bytes = array.span * sizeof(uint32_t);
    if (array.uses_alloc_mem)
        MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &array.memory);
    else
        array.memory = allocate_or_abort(bytes);
    memset(array.memory, GAP_BYTE, bytes);
    array.expected = memset(allocate_or_abort(bytes), GAP_BYTE, bytes);
    return array;
}

void array_fill(struct array *array, int start, int stream, int word_count)
{
    for (int i = 0; i < word_count; i++) {
        int offset = get_word_offset(array->layout, start + i);
        array->memory[offset] = array->expected[offset] = generate_word(stream, i);
    }
}

void array_expect(struct array *array, int start, int stream, int word_count)
{
    for (int i = 0; i < word_count; i++)
        array->expected[get_word_offset(array->layout, start + i)] = generate_word(stream, i);
}

void array_check(struct array *array)
{
    for (int i = 0; i < array->span; i++) {
        if (array->memory[i] == array->expected[i])
            continue;
        char error_message[128];
        snprintf(error_message, sizeof error_message,
                 "word %d of %d from step %d is %08x, not %08x", i, array->span, array->step,
                 array->memory[i], array->expected[i]);
        check_condition(false, error_message);
    }
    if (array->uses_alloc_mem)
        MPI_Free_mem(array->memory);
    else
        free(array->memory);
    free(array->expected);
}

/* Requests */

static thread_local struct pending_call pending_calls[MAX_PENDING];
static thread_local int pending_count;

void check_pending_call(struct pending_call *pending, const MPI_Status *status)
{
    if (pending->is_receive) {
        int count;
        MPI_Get_count(status, pending->arrays[0].layout->type, &count);
        check_condition(status->MPI_SOURCE == pending->source && status->MPI_TAG == pending->tag &&
                            count == pending->arrays[0].count,
                        "MPI_SOURCE, MPI_TAG or the count in a receive's status is wrong");
    }
    array_check(&pending->arrays[0]);
    array_check(&pending->arrays[1]);
    free(pending->count_arrays);
    *pending = (struct pending_call){};
}

void add_pending_call(struct pending_call pending)
{
    check_condition(pending_count < MAX_PENDING, "pending_count has reached MAX_PENDING");
    if (pending.request == MPI_REQUEST_NULL)
        check_pending_call(&pending, &(MPI_Status){0});
    else
        pending_calls[pending_count++] = pending;
}

static void complete_random_requests(void)
{
    MPI_Request requests[MAX_PENDING];
    MPI_Status statuses[MAX_PENDING];
    int indices[MAX_PENDING] = {}, count = pending_count, completed_count = 1;
    for (int i = 0; i < count; i++) {
        requests[i] = pending_calls[i].request;
        indices[i] = i;
    }
    int variant = draw_local_int(8);
    if (variant == 0) {
        MPI_Waitany(count, requests, indices, statuses);
    } else if (variant == 1) {
        MPI_Testany(count, requests, indices, &completed_count, statuses);
    } else if (variant == 2) {
        MPI_Waitsome(count, requests, &completed_count, indices, statuses);
    } else if (variant == 3) {
        MPI_Testsome(count, requests, &completed_count, indices, statuses);
    } else if (variant == 4) {
        MPI_Waitall(completed_count = 1 + draw_local_int(count), requests, statuses);
    } else if (variant == 5) {
        MPI_Testall(count, requests, &completed_count, statuses);
        completed_count *= count;
    } else if (variant == 6) {
        MPI_Wait(&requests[indices[0] = draw_local_int(count)], statuses);
    } else {
        MPI_Test(&requests[indices[0] = draw_local_int(count)], &completed_count, statuses);
    }
    for (int i = 0; i < completed_count; i++) {
        if (requests[indices[i]] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[indices[i]]);
        check_pending_call(&pending_calls[indices[i]], &statuses[i]);
    }
    pending_count = 0;
    for (int i = 0; i < count; i++)
        if (requests[i] != MPI_REQUEST_NULL)
            pending_calls[pending_count++] = pending_calls[i];
}

/* The main loop */

MPI_Comm get_world_comm(void)
{
    return world;
}

static void run_random_step(struct team *teams)
{
    static const struct {
        const char *name;
        void (*run)(const struct team *team);
        int weight;
    } kinds[] = {{"messages", run_message_step, 12},
                 {"collectives", run_collective_step, 20},
                 {"neighbors", run_neighbor_step, 1},
                 {"windows", run_window_step, 2},
                 {"files", run_file_step, 1}};
    const struct team *team = &teams[draw_common_int(TEAM_COUNT)];
    int remaining_weight = draw_common_int(38);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        remaining_weight -= kinds[i].weight;
        if (selected_kind ? strcmp(selected_kind, kinds[i].name) == 0 : remaining_weight < 0) {
            kinds[i].run(team);
            return;
        }
    }
    check_condition(!selected_kind, "argv[3] is not a kind of step");
    struct team *replaced = &teams[1 + draw_common_int(TEAM_COUNT - 1)],
                derived = team_derive(team);
    if (replaced->comm != world)
        MPI_Comm_free(&replaced->comm);
    *replaced = derived;
}

static void ignore_signal(int)
{
}

/* Interrupts system calls every millisecond, without SA_RESTART, like a sampling profiler. */
static void start_interrupt_timer(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, nullptr);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, nullptr);
}

static void *run_steps(void *comm)
{
    struct team teams[TEAM_COUNT] = {{.comm = world = comm}};
    MPI_Comm_rank(world, &world_rank);
    MPI_Comm_size(world, &teams->size);
    check_condition(teams->size <= MAX_RANKS, "the rank count exceeds MAX_RANKS");
    teams->rank = world_rank;
    for (int i = 0; i < teams->size; i++)
        teams->members[i] = i;
    for (int i = 1; i < TEAM_COUNT; i++)
        teams[i] = teams[0];
    begin_step();
    create_layouts();
    create_reduction_op();

    while (step <= step_count) {
        begin_step();
        /* Long enough for the waiting ranks to stop spinning and sleep. */
        if (draw_local_int(200) == 0)
            usleep(draw_local_int(3000));
        run_random_step(teams);
        while (pending_count > (step > step_count ? 0 : draw_local_int(40)))
            complete_random_requests();
    }

    for (int i = 1; i < TEAM_COUNT; i++)
        if (teams[i].comm != world)
            MPI_Comm_free(&teams[i].comm);
    free_reduction_op();
    free_layouts();
    if (world != MPI_COMM_WORLD)
        MPI_Comm_free(&world);
    return nullptr;
}

static void run_steps_on_threads(void)
{
    int process;
    MPI_Comm_rank(MPI_COMM_WORLD, &process);
    int count = 1 + (seed / 8 + process) % MAX_THREADS;
    MPI_Comm comms[MAX_THREADS];
    pthread_t threads[MAX_THREADS];
    MPIX_Comm_create_endpoints(MPI_COMM_WORLD, count, MPI_INFO_NULL, comms);
    for (int i = 0; i < count; i++)
        check_condition(pthread_create(&threads[i], nullptr, run_steps, comms[i]) == 0,
                        "pthread_create failed");
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], nullptr);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    seed = (int)strtol(argv[1], nullptr, 10);
    step_count = (int)strtol(argv[2], nullptr, 10);
    selected_kind = argv[3];
    if (seed % 3 == 0)
        start_interrupt_timer();
    MPI_Init_thread(nullptr, nullptr, seed % 4 ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE,
                    &(int){0});
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    if (selected_kind) {
        MPI_Barrier(MPI_COMM_WORLD);
        printf("%d\n", getpid());
    }
    if (seed % 8)
        run_steps(MPI_COMM_WORLD);
    else
        run_steps_on_threads();
    MPI_Buffer_detach(&(void *){nullptr}, &(int){0});
    return MPI_Finalize();
}
