/* The one block length that MPI_Type_create_darray cannot take literally. */
#pragma once

#include <limits.h>

/* In array_of_dargs: a block length that equals the value of MPI_DISTRIBUTE_DFLT_DARG. */
enum { ESCAPED_DEFAULT_DARG = INT_MIN };
