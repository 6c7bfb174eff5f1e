/* Two threads on each of two ranks, exchanging windows of messages at once. Needs --threads. */
#include "bench/benchmark.h"

#include <pthread.h>

enum { THREAD_COUNT = 2, WINDOW = 16, BYTES_PER_THREAD = 4 << 20, MAX_WINDOWS = 64 };

struct worker {
    const struct trial *trial;
    int tag;
    pthread_t thread;
};

/* Enough windows that starting a thread is a small part of the time. */
static int window_count;

static int get_buffer_length(const struct trial *trial)
{
    return THREAD_COUNT * WINDOW * trial->count;
}

static void open_threads(struct trial *trial)
{
    int level;
    MPI_Query_thread(&level);
    require_condition(trial->rank_count == 2 && level == MPI_THREAD_MULTIPLE,
                      "concurrent-exchange requires 2 ranks and --threads");
    window_count = 1 + BYTES_PER_THREAD / WINDOW / trial->size;
    if (window_count > MAX_WINDOWS)
        window_count = MAX_WINDOWS;
    trial->operation_count = THREAD_COUNT * WINDOW * window_count;
    allocate_buffers(trial, get_buffer_length(trial), get_buffer_length(trial));
}

static void write_threads(struct trial *trial)
{
    write_ramp(trial->in, get_buffer_length(trial), get_ramp_start(trial, trial->rank));
}

static void *exchange_windows(void *argument)
{
    const struct worker *worker = argument;
    const struct trial *trial = worker->trial;
    MPI_Request requests[2 * WINDOW];
    for (int window = 0; window < window_count; window++) {
        for (int i = 0; i < WINDOW; i++) {
            int offset = (worker->tag * WINDOW + i) * trial->count;
            MPI_Irecv(trial->out + offset, trial->count, MPI_DOUBLE, 1 - trial->rank, worker->tag,
                      MPI_COMM_WORLD, &requests[i]);
            MPI_Isend(trial->in + offset, trial->count, MPI_DOUBLE, 1 - trial->rank, worker->tag,
                      MPI_COMM_WORLD, &requests[WINDOW + i]);
        }
        wait_for_all(2 * WINDOW, requests);
    }
    return nullptr;
}

static void run_threads(struct trial *trial)
{
    struct worker workers[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++) {
        workers[i] = (struct worker){.trial = trial, .tag = i};
        int error = pthread_create(&workers[i].thread, nullptr, exchange_windows, &workers[i]);
        require_condition(error == 0, "cannot start a thread");
    }
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(workers[i].thread, nullptr);
}

static void check_threads(struct trial *trial)
{
    check_ramp(trial->out, get_buffer_length(trial), get_ramp_start(trial, 1 - trial->rank), 1);
}

const struct benchmark thread_benchmarks[] = {
    {"concurrent-exchange", open_threads, write_threads, run_threads, .check = check_threads},
    {0},
};
