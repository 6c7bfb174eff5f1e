/* Scenarios for test_trace.py, selected by argv[1]. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mini_mpi.h>
#include <mpi.h>

enum { LARGE_BYTES = 1 << 20 };

static int rank, rank_count;
static char buffer[LARGE_BYTES];

/* An eager, a fragmented eager and a rendezvous message, received in reverse order. */
static void exchange_messages(void)
{
    static const int sizes[] = {8, 20000, LARGE_BYTES};
    MPI_Request sends[3];
    for (int i = 0; i < 3 && rank == 0; i++)
        MPI_Isend(buffer, sizes[i], MPI_BYTE, 1, i, MPI_COMM_WORLD, &sends[i]);
    if (rank == 0)
        MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
    for (int i = 2; i >= 0 && rank == 1; i--)
        MPI_Recv(buffer, LARGE_BYTES, MPI_BYTE, 0, i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void run_collectives(void)
{
    int sum;
    MPI_Request request;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void set_comm_names(void)
{
    MPI_Comm_set_name(MPI_COMM_WORLD, "\"},\\\n</script>\xc3\xa9\xff\xed\xa0\x80");
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 2000; i++) {
        snprintf(buffer, LARGE_BYTES, "name %d", i);
        MPI_Comm_set_name(MPI_COMM_SELF, buffer);
    }
}

static void overflow_trace_log(void)
{
    for (int i = 0; i < 40000 && rank == 0; i++)
        MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
}

static void *run_probe_loop(void *unused)
{
    for (int i = 0, found; i < 1000; i++)
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    return unused;
}

static void probe_from_two_threads(void)
{
    pthread_t thread;
    pthread_create(&thread, nullptr, run_probe_loop, nullptr);
    run_probe_loop(nullptr);
    pthread_join(thread, nullptr);
}

static void raise_sigkill(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)count, (void)type;
    raise(SIGKILL);
}

static void kill_rank_in_reduction(void)
{
    MPI_Op op;
    MPI_Op_create(raise_sigkill, 1, &op);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Reduce_local(&rank, &rank_count, 1, MPI_INT, op);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void receive_in_cycle(void)
{
    MPI_Recv(buffer, 1, MPI_BYTE, (rank + 1) % rank_count, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int run_scenario(void *name)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"messages", exchange_messages},     {"collectives", run_collectives},
                     {"names", set_comm_names},           {"flood", overflow_trace_log},
                     {"threads", probe_from_two_threads}, {"killed", kill_rank_in_reduction},
                     {"deadlock", receive_in_cycle}};
    int level = strcmp(name, "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(nullptr, nullptr, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(name, scenarios[i].name) == 0)
            scenarios[i].run();
    return MPI_Finalize();
}

int main(int argc, char **argv)
{
    return argc > 2 ? mini_mpi_run(2, run_scenario, argv[1]) : run_scenario(argv[1]);
}
