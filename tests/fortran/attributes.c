/* The C half of attributes.f90. */
#include <malloc.h>
#include <mpi.h>

int create_c_keyval(MPI_Aint *last_deleted);
void set_c_attribute(MPI_Fint comm, int keyval);
size_t get_heap_bytes(void);

static int record_deleted_value(MPI_Comm, int, void *attribute, void *last_deleted)
{
    *(MPI_Aint *)last_deleted = *(MPI_Aint *)attribute;
    return MPI_SUCCESS;
}

int create_c_keyval(MPI_Aint *last_deleted)
{
    int keyval;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, record_deleted_value, &keyval, last_deleted);
    return keyval;
}

void set_c_attribute(MPI_Fint comm, int keyval)
{
    static MPI_Aint value = -1;
    MPI_Comm_set_attr(MPI_Comm_f2c(comm), keyval, &value);
}

size_t get_heap_bytes(void)
{
    return mallinfo2().uordblks;
}
