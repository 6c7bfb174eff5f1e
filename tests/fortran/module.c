/* The C half of module.f90. */
#include <mpi.h>

MPI_Fint split_in_c(MPI_Fint comm);
int get_attribute_in_c(MPI_Fint comm, int keyval);

MPI_Fint split_in_c(MPI_Fint comm)
{
    int rank;
    MPI_Comm part;
    MPI_Comm_rank(MPI_Comm_f2c(comm), &rank);
    MPI_Comm_split(MPI_Comm_f2c(comm), rank % 2, 0, &part);
    return MPI_Comm_c2f(part);
}

int get_attribute_in_c(MPI_Fint comm, int keyval)
{
    MPI_Aint *value;
    int found;
    MPI_Comm_get_attr(MPI_Comm_f2c(comm), keyval, &value, &found);
    return found ? (int)*value : -1;
}
