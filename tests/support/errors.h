/* For tests of the error codes that calls return for invalid arguments. */
#pragma once

#include "mini_mpi_cmocka.h"

#define assert_success(call) assert_int_equal(call, MPI_SUCCESS)

static inline void set_errors_return(void)
{
    assert_success(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    assert_success(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
}
