/*
 * A profiling tool: it intercepts selected MPI_ functions and forwards each call to PMPI_.
 * Link it into a program, or preload it into one that is already built:
 *
 *     mpicc program.c profiler.c -o program
 *
 *     mpicc -shared -fPIC profiler.c -o profiler.so
 *     mpiexec -n 4 -x LD_PRELOAD=./profiler.so ./program
 */
#include <mpi.h>
#include <stdio.h>

enum { SEND, RECV, ALLREDUCE, CALL_COUNT };
static const char *const names[CALL_COUNT] = {"MPI_Send", "MPI_Recv", "MPI_Allreduce"};
static double counts[CALL_COUNT], seconds[CALL_COUNT];

static int record_call(int call, double start, int result)
{
    counts[call]++;
    seconds[call] += PMPI_Wtime() - start;
    return result;
}

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    double start = PMPI_Wtime();
    return record_call(SEND, start, PMPI_Send(buf, count, datatype, dest, tag, comm));
}

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    double start = PMPI_Wtime();
    return record_call(RECV, start, PMPI_Recv(buf, count, datatype, source, tag, comm, status));
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    double start = PMPI_Wtime();
    return record_call(ALLREDUCE, start,
                       PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm));
}

int MPI_Finalize(void)
{
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Allreduce(MPI_IN_PLACE, counts, CALL_COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    PMPI_Allreduce(MPI_IN_PLACE, seconds, CALL_COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int call = 0; rank == 0 && call < CALL_COUNT; call++)
        printf("%s: %.0f calls, %.6f s\n", names[call], counts[call], seconds[call]);
    return PMPI_Finalize();
}
