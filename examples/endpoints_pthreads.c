/*
 * Each thread is a rank. A token travels once around a ring of all threads of all processes.
 *
 *     mpicc endpoints_pthreads.c -pthread -o ring && mpiexec -n 2 ./ring
 */
#include <mini_mpi.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

enum { THREAD_COUNT = 3 };

static void *pass_token(void *argument)
{
    MPI_Comm *comm = argument;
    int rank, size, token = 0;
    MPI_Comm_rank(*comm, &rank);
    MPI_Comm_size(*comm, &size);
    if (rank > 0)
        MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, *comm, MPI_STATUS_IGNORE);
    token++;
    MPI_Send(&token, 1, MPI_INT, (rank + 1) % size, 0, *comm);
    if (rank == 0) {
        MPI_Recv(&token, 1, MPI_INT, size - 1, 0, *comm, MPI_STATUS_IGNORE);
        printf("the token passed %d threads\n", token);
    }
    MPI_Comm_free(comm);
    return NULL;
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Comm comms[THREAD_COUNT];
    pthread_t threads[THREAD_COUNT];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPIX_Comm_create_endpoints(MPI_COMM_WORLD, THREAD_COUNT, MPI_INFO_NULL, comms);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_create(&threads[i], NULL, pass_token, &comms[i]);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    return MPI_Finalize();
}
