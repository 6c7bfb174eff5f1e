/*
 * Compares two endpoints of one process with two single-threaded processes, on the same two cores.
 */
#include <mini_mpi.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    JOB_PAIR_COUNT = 31,
    BATCH_COUNT = 9,
    WINDOW = 64,
    BYTES_PER_BATCH = 4 << 20,
    MAX_CALLS = 2000
};
enum { PAGE = 4096 };

struct rank_state {
    const struct trial *trial;
    MPI_Comm comm;
    int rank;
    char *in, *out;
};

struct trial {
    const char *name;
    void (*call)(const struct rank_state *state);
    int bytes, operation_count;
};

static void run_pingpong(const struct rank_state *state)
{
    int bytes = state->trial->bytes;
    if (state->rank == 0)
        MPI_Send(state->in, bytes, MPI_BYTE, 1, 0, state->comm);
    MPI_Recv(state->out, bytes, MPI_BYTE, 1 - state->rank, 0, state->comm, MPI_STATUS_IGNORE);
    if (state->rank == 1)
        MPI_Send(state->in, bytes, MPI_BYTE, 0, 0, state->comm);
}

static void run_message_rate(const struct rank_state *state)
{
    int bytes = state->trial->bytes;
    MPI_Request requests[WINDOW];
    for (int i = 0; i < WINDOW; i++) {
        if (state->rank == 0)
            MPI_Isend(state->in + i * bytes, bytes, MPI_BYTE, 1, 0, state->comm, &requests[i]);
        else
            MPI_Irecv(state->out + i * bytes, bytes, MPI_BYTE, 0, 0, state->comm, &requests[i]);
    }
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    if (state->rank == 0)
        MPI_Recv(state->out, bytes, MPI_BYTE, 1, 0, state->comm, MPI_STATUS_IGNORE);
    else
        MPI_Send(state->in, bytes, MPI_BYTE, 0, 0, state->comm);
}

static void run_allreduce(const struct rank_state *state)
{
    MPI_Allreduce(state->in, state->out, state->trial->bytes, MPI_UINT8_T, MPI_MAX, state->comm);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double compute_median(double *values, int count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

static void pin_to_core(int core_index)
{
    cpu_set_t allowed, mask = {};
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &allowed) && core_index-- == 0)
            CPU_SET(core, &mask);
    sched_setaffinity(0, sizeof mask, &mask);
}

static size_t get_buffer_bytes(const struct trial *trial)
{
    return (size_t)trial->bytes * (trial->call == run_message_rate ? WINDOW : 1);
}

/* Inputs are rewritten before each call of more than 1 KiB, or they would stay in both caches. */
static double time_batch(const struct rank_state *state, int version)
{
    const struct trial *trial = state->trial;
    size_t bytes = get_buffer_bytes(trial);
    int call_count = (int)(BYTES_PER_BATCH / bytes) / trial->operation_count + 1;
    call_count = call_count < MAX_CALLS ? call_count : MAX_CALLS;
    double start = MPI_Wtime();
    for (int i = 0; i < call_count; i++) {
        if (i == 0 || trial->bytes > 1024)
            memset(state->in, version, bytes);
        trial->call(state);
    }
    double elapsed = MPI_Wtime() - start;
    if (state->out[trial->bytes - 1] != version)
        MPI_Abort(state->comm, 1);
    return elapsed * 1e9 / call_count / trial->operation_count;
}

/*
 * With malloc, threads and processes get different alignments, which changes times by a few
 * percent.
 */
static char *make_buffer(const struct trial *trial)
{
    size_t bytes = (get_buffer_bytes(trial) / PAGE + 1) * PAGE;
    return memset(aligned_alloc(PAGE, bytes), 0, bytes);
}

static void *measure_rank(void *argument)
{
    struct rank_state state = *(struct rank_state *)argument;
    MPI_Comm_rank(state.comm, &state.rank);
    pin_to_core(state.rank);
    state.in = make_buffer(state.trial);
    state.out = make_buffer(state.trial);
    double samples[BATCH_COUNT];
    for (int batch = 0; batch < BATCH_COUNT; batch++)
        samples[batch] = time_batch(&state, batch + 1);
    double ns = compute_median(samples, BATCH_COUNT);
    if (state.rank == 0)
        mini_mpi_hand_back(&ns, sizeof ns);
    free(state.in);
    free(state.out);
    return nullptr;
}

static int run_as_processes(void *trial)
{
    measure_rank(&(struct rank_state){.trial = trial, .comm = MPI_COMM_WORLD});
    return 0;
}

static int run_as_endpoints(void *trial)
{
    int provided;
    MPI_Comm comms[2];
    pthread_t thread;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 2, MPI_INFO_NULL, comms);
    struct rank_state states[] = {{.trial = trial, .comm = comms[0]},
                                  {.trial = trial, .comm = comms[1]}};
    if (pthread_create(&thread, nullptr, measure_rank, &states[1]) != 0)
        return 1;
    measure_rank(&states[0]);
    return pthread_join(thread, nullptr);
}

static double run_job(int rank_count, int (*rank_main)(void *), struct trial *trial)
{
    struct mini_mpi_result result;
    if (mini_mpi_run_with(rank_count, rank_main, trial, nullptr, &result) != 0) {
        fprintf(stderr, "%s: %s\n", trial->name, result.report);
        exit(1);
    }
    double ns = *(double *)result.by_rank[0].data.bytes;
    mini_mpi_result_free(&result);
    return ns;
}

int main(void)
{
    struct trial trials[] = {
        {"pingpong", run_pingpong, 8, 2},       {"pingpong", run_pingpong, 1000, 2},
        {"pingpong", run_pingpong, 24000, 2},   {"pingpong", run_pingpong, 300000, 2},
        {"pingpong", run_pingpong, 4000000, 2}, {"rate", run_message_rate, 8, WINDOW},
        {"allreduce", run_allreduce, 8, 1},     {"allreduce", run_allreduce, 300000, 1},
    };
    printf("%-10s %8s %14s %14s %6s\n", "", "bytes", "processes ns", "endpoints ns", "ratio");
    for (size_t i = 0; i < sizeof trials / sizeof *trials; i++) {
        double processes[JOB_PAIR_COUNT], endpoints[JOB_PAIR_COUNT], ratios[JOB_PAIR_COUNT];
        for (int pair = 0; pair < JOB_PAIR_COUNT; pair++) {
            processes[pair] = run_job(2, run_as_processes, &trials[i]);
            endpoints[pair] = run_job(1, run_as_endpoints, &trials[i]);
            ratios[pair] = processes[pair] / endpoints[pair];
        }
        printf("%-10s %8d %14.1f %14.1f %6.2f\n", trials[i].name, trials[i].bytes,
               compute_median(processes, JOB_PAIR_COUNT), compute_median(endpoints, JOB_PAIR_COUNT),
               compute_median(ratios, JOB_PAIR_COUNT));
    }
    return 0;
}
