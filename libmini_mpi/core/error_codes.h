/* Error classes and codes. The library's own codes are all classes. */
#pragma once

#include "mpi.h"

/* The value of MPI_LASTUSEDCODE. */
extern int last_error_class;

/* Accepts any `code`, even one that is not a valid error code. */
void error_code_describe(int code, char text[MPI_MAX_ERROR_STRING]);
