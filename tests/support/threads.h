/* Helpers for tests with threads. A failed assertion on any thread aborts its rank. */
#pragma once

#include <pthread.h>

#include "tests/support/ranks.h"

enum { MAX_THREADS = 8 };

static inline void init_thread_multiple(void)
{
    int provided;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
}

struct worker {
    void (*work)(MPI_Comm comm, int index);
    MPI_Comm comm;
    int index;
    pthread_t thread;
};

static inline void *run_worker(void *argument)
{
    struct worker *worker = argument;
    worker->work(worker->comm, worker->index);
    MPI_Comm_free(&worker->comm);
    return nullptr;
}

/* Runs `work` on one thread per communicator in `comms`, and frees the communicators. */
static inline void run_threads(void (*work)(MPI_Comm comm, int index), const MPI_Comm *comms,
                               int count)
{
    struct worker workers[MAX_THREADS];
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){.work = work, .comm = comms[i], .index = i};
        assert_int_equal(pthread_create(&workers[i].thread, nullptr, run_worker, &workers[i]), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, nullptr);
}

/*
 * Sends `count` ints to the next rank and receives from the previous. All ranks pass the same
 * `tag`.
 */
static inline void check_ring_shift(MPI_Comm comm, int count, int tag)
{
    int rank = get_rank(comm), size = get_size(comm), previous = (rank + size - 1) % size;
    int *out = calloc(2 * count + 1, sizeof *out), *in = out + count, mismatch_count = 0;
    for (int i = 0; i < count; i++)
        out[i] = i + 7 * rank + tag;
    MPI_Request requests[2];
    MPI_Irecv(in, count, MPI_INT, previous, tag, comm, &requests[0]);
    MPI_Isend(out, count, MPI_INT, (rank + 1) % size, tag, comm, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        mismatch_count += in[i] != i + 7 * previous + tag;
    free(out);
    assert_int_equal(mismatch_count, 0);
}

static inline void assert_allreduce_sums_ranks(MPI_Comm comm)
{
    int rank = get_rank(comm), size = get_size(comm), sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    assert_int_equal(sum, size * (size - 1) / 2);
}
