/*
 * A profiling tool that prints the calls that it intercepts. The bindings also need the size of a
 * communicator internally, which must not be printed.
 */
#include <mpi.h>
#include <stdio.h>

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    printf("MPI_Send %d\n", tag);
    return PMPI_Send(buf, count, datatype, dest, tag, comm);
}

int MPI_Comm_size(MPI_Comm comm, int *size)
{
    puts("MPI_Comm_size");
    return PMPI_Comm_size(comm, size);
}
