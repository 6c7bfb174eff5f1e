/* An MPI program for the launcher's tests. argv[1] selects the scenario. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank, size;
static volatile sig_atomic_t caught_signal;

static void record_signal(int signal_number)
{
    caught_signal = signal_number;
}

static void pause_forever(void)
{
    for (;;)
        pause();
}

/* The last rank terminates as `failure_mode` specifies, and the other ranks block. */
static void fail_on_last_rank(const char *failure_mode, int value)
{
    if (rank != size - 1)
        pause_forever();
    printf("final output\n");
    if (strcmp(failure_mode, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, value);
    if (strcmp(failure_mode, "raise") == 0)
        raise(value);
    exit(value);
}

static void report_signals(int signal_number)
{
    signal(signal_number, record_signal);
    printf("%d\n", getpid());
    for (;; usleep(1000))
        if (caught_signal) {
            caught_signal = 0;
            printf("caught\n");
        }
}

static void sum_ranks(void)
{
    int sum = -1;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d of %d: %d\n", rank, size, sum);
}

static void sum_with_interval_timer(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = record_signal}, nullptr);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, nullptr);
    for (int tick_count = 0; rank == 0 && tick_count < 50; tick_count++)
        pause();
    MPI_Barrier(MPI_COMM_WORLD);
    setitimer(ITIMER_REAL, &(struct itimerval){}, nullptr);
    sum_ranks();
}

static void run_barriers(int count)
{
    while (count-- > 0)
        MPI_Barrier(MPI_COMM_WORLD);
    sum_ranks();
}

static void touch_window(MPI_Aint bytes)
{
    char *memory, last = 0;
    MPI_Win window;
    MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    memset(memory, 1, bytes);
    MPI_Win_fence(0, window);
    MPI_Get(&last, 1, MPI_CHAR, (rank + 1) % size, bytes - 1, 1, MPI_CHAR, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    if (last == 1)
        sum_ranks();
}

static void fork_and_run(const char *command)
{
    pid_t child = fork();
    if (child == 0)
        exit(0);
    waitpid(child, nullptr, 0);
    if (rank == 0 && system(command) != 0) /* NOLINT(bugprone-command-processor) */
        exit(1);
    sum_ranks();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *scenario = argc > 1 ? argv[1] : "sum", *argument = argc > 2 ? argv[2] : "0";
    int value = (int)strtol(argument, nullptr, 10);

    if (strcmp(scenario, "sum") == 0) {
        sum_ranks();
    } else if (strcmp(scenario, "lines") == 0) {
        for (int line = 0; line < value; line++)
            printf("rank %d line %d %0100d\n", rank, line, 0);
    } else if (strcmp(scenario, "catch") == 0) {
        report_signals(value);
    } else if (strcmp(scenario, "barriers") == 0) {
        run_barriers(value);
    } else if (strcmp(scenario, "window") == 0) {
        touch_window((MPI_Aint)value << 20);
    } else if (strcmp(scenario, "timer") == 0) {
        sum_with_interval_timer();
    } else if (strcmp(scenario, "system") == 0) {
        fork_and_run(argument);
    } else if (strcmp(scenario, "late") == 0) {
        /* The other ranks fail after MPI_Finalize, while rank 0 still has a result to print. */
        MPI_Finalize();
        if (rank == 0 && usleep(600000) == 0)
            printf("result\n");
        return rank == 0 ? 0 : value;
    } else {
        fail_on_last_rank(scenario, value);
    }
    return MPI_Finalize();
}
