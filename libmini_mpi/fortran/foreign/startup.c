/* Initializes a foreign ABI's Fortran library when it is loaded. */
#include "libmini_mpi/fortran/foreign/special_values.h"
#include "libmini_mpi/fortran/process.h"

__attribute__((constructor)) static void init_library(void)
{
    mini_mpi_attach_process_state();
    /* C code compares a status that it receives from Fortran with these. */
    MPI_F_STATUS_IGNORE = FORTRAN_STATUS_IGNORE;
    MPI_F_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;
}
