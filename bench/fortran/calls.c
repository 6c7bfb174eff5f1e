/* The C side of calls.f90: the same calls, in the same order. */
#include <mpi.h>

void repeat_in_c(int sequence, int repeat_count);

void repeat_in_c(int sequence, int repeat_count)
{
    double in = 1, out;
    int rank;
    MPI_Request requests[2];
    for (int i = 0; i < repeat_count; i++) {
        if (sequence == 1) {
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        } else if (sequence == 2) {
            MPI_Allreduce(&in, &out, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD);
        } else if (sequence == 3) {
            MPI_Send(&in, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD);
            MPI_Recv(&out, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Irecv(&out, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, &requests[0]);
            MPI_Isend(&in, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, &requests[1]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        }
    }
}
