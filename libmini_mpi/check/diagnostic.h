/*
 * An error that --check detects aborts the job regardless of the error handlers, because a program
 * that ignores error codes would hide it. Write the text to the stream from diagnostic_begin, then
 * call diagnostic_abort.
 */
#pragma once

#include "libmini_mpi/core/call.h"
#include "libmini_mpi/datatype/datatype.h"
#include "shm/diagnostics/symbolize.h"

/* Prints, for example, "MPI_Send at ring.c:12". */
void print_call_site(FILE *text, struct call_site origin);
/* Prints, for example, "4 x MPI_INT". */
void print_elements(FILE *text, const struct datatype *type, int64_t count);

FILE *diagnostic_begin(void);
[[noreturn]] void diagnostic_abort(FILE *diagnostic);
