/* Sends each rank's number to the next rank. It has a bug, which docs/testing.md diagnoses. */
#include <mpi.h>
#include <stdio.h>

static int shift_rank(int rank, int size)
{
    int previous = (rank + size - 1) % size, received = -1;
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, rank, MPI_COMM_WORLD);
    MPI_Recv(&received, 1, MPI_INT, previous, rank, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return received;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("rank %d got %d\n", rank, shift_rank(rank, size));
    return MPI_Finalize();
}
