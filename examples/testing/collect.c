/* Rank 0 receives the other ranks' squares. It has two bugs, which docs/testing.md diagnoses. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, size, failed = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int square = rank * rank;
    if (rank > 0)
        MPI_Send(&square, 1, MPI_UNSIGNED, 0, 0, MPI_COMM_WORLD);
    for (int i = 1; rank == 0 && i < size; i++) {
        MPI_Recv(&square, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("%d squared is %d\n", i, square);
        failed |= square != i * i;
    }
    MPI_Finalize();
    return failed;
}
