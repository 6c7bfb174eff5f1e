/*
 * Each OpenMP thread is a rank. It reads a variable on the next rank's stack with MPI_Get, within
 * or across processes, and MPI_Reduce sums the values.
 *
 *     mpicc -fopenmp endpoints_openmp.c -o sum && OMP_NUM_THREADS=3 mpiexec -n 2 ./sum
 */
#include <mini_mpi.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void sum_neighbor_values(MPI_Comm comm)
{
    int rank, size, remote_value, sum;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int local_value = rank + 1;
    MPI_Win win;
    MPI_Win_create(&local_value, sizeof local_value, sizeof local_value, MPI_INFO_NULL, comm, &win);
    MPI_Win_fence(0, win);
    MPI_Get(&remote_value, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    MPI_Reduce(&remote_value, &sum, 1, MPI_INT, MPI_SUM, 0, comm);
    if (rank == 0)
        printf("%d threads hold %d in all\n", size, sum);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    int provided, thread_count = 0;
    MPI_Comm *comms = NULL;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
#pragma omp parallel
    {
        int thread;
#pragma omp atomic capture
        thread = thread_count++;
#pragma omp barrier
#pragma omp single
        {
            comms = calloc(thread_count, sizeof(MPI_Comm));
            MPIX_Comm_create_endpoints(MPI_COMM_WORLD, thread_count, MPI_INFO_NULL, comms);
        }
        sum_neighbor_values(comms[thread]);
    }
    free(comms);
    return MPI_Finalize();
}
