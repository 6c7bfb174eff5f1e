/*
 * Two ranks make one send, one receive and two allreduces in total. A PMPI tool must not count the
 * other calls as those.
 */
#include <mpi.h>

/* The library has functions of these names too. */
int allocate = 1, comm_world = 2;

int main(void)
{
    int rank, value = allocate + comm_world;
    MPI_Comm copy;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_rank(copy, &rank);
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 0, copy);
    else
        MPI_Recv(&value, 1, MPI_INT, 0, 0, copy, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, copy, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, copy);
    MPI_Comm_free(&copy);
    MPI_Finalize();
    return value != 6;
}
