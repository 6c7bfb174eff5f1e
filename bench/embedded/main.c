/* Measures the overhead of a 4-rank mini_mpi_run over its forks: medians of interleaved samples. */
#include <mini_mpi.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { RANK_COUNT = 4, SAMPLE_COUNT = 301 };

static double get_time_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int run_barrier(void *)
{
    return MPI_Barrier(MPI_COMM_WORLD);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void)
{
    double job_ms[SAMPLE_COUNT], fork_ms[SAMPLE_COUNT];
    for (int sample = 0; sample < SAMPLE_COUNT; sample++) {
        double start = get_time_ms();
        if (mini_mpi_run(RANK_COUNT, run_barrier, nullptr) != 0)
            return 1;
        double middle = get_time_ms();
        for (int rank = 0; rank < RANK_COUNT; rank++)
            if (fork() == 0)
                _exit(0);
        for (int rank = 0; rank < RANK_COUNT; rank++)
            if (wait(nullptr) < 0)
                return 1;
        job_ms[sample] = middle - start;
        fork_ms[sample] = get_time_ms() - middle;
    }
    qsort(job_ms, SAMPLE_COUNT, sizeof *job_ms, compare_doubles);
    qsort(fork_ms, SAMPLE_COUNT, sizeof *fork_ms, compare_doubles);
    printf("mini_mpi_run, %d ranks and a barrier: %.2f ms; %d plain forks: %.2f ms\n", RANK_COUNT,
           job_ms[SAMPLE_COUNT / 2], RANK_COUNT, fork_ms[SAMPLE_COUNT / 2]);
    return 0;
}
