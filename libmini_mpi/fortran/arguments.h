/*
 * Argument conversion for the generated Fortran entry points. This directory is a separate library
 * that depends only on mpi.h, so it works with any MPI that has the standard ABI, and compiles
 * against the mpi.h of each foreign ABI. Its internal calls use PMPI_ names, which profiling tools
 * do not intercept.
 */
#pragma once

#include <stdlib.h>

#include "mpi.h"

#define JOIN_EXPANDED(a, b) a##b
#define JOIN(a, b) JOIN_EXPANDED(a, b)

/* Weak, so that a profiling tool may define the same name. */
#define ALIAS(target, name)                                                                        \
    extern typeof(target) JOIN(alias_, __COUNTER__) __asm__(name)                                  \
        __attribute__((weak, alias(#target), visibility("default")))

/* Defines a Fortran name in each mangling that compilers and their flags produce. */
#define MANGLED_ALIASES(target, lower, upper)                                                      \
    ALIAS(target, upper);                                                                          \
    ALIAS(target, lower);                                                                          \
    ALIAS(target, lower "_");                                                                      \
    ALIAS(target, lower "__")

/* The function's address is null unless a profiling tool defines it. */
#define TOOL_ROUTINE __attribute__((weak, visibility("default")))

#define SLOW_PATH static __attribute__((cold, noinline))

/*
 * Returns a new error code of `error_class` with the formatted message. The caller passes the code
 * to an error handler.
 */
int mini_mpi_create_error(int error_class, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

[[noreturn]] void mini_mpi_abort_out_of_memory(void);

/* Returns zeroed memory. A negative `count` is accepted, so that the C call reports it. */
void *mini_mpi_allocate(MPI_Count count, size_t size) __attribute__((returns_nonnull));

/* The runtime's limit on an info value with its terminator. A foreign ABI's may be lower. */
enum { INFO_VALUE_CAPACITY = 1025 };
static_assert(INFO_VALUE_CAPACITY > MPI_MAX_INFO_VAL);

/* Arrays of handles up to this length are converted on the stack. */
enum { MAX_STACK_HANDLES = 32 };

/*
 * Copies `text` without trailing blanks, and without leading ones unless `keeps_leading_blanks`.
 * The caller frees the result.
 */
char *mini_mpi_create_c_string(const char *text, size_t length, bool keeps_leading_blanks);

/* Truncates `text` to `length`, or pads it with blanks. */
void mini_mpi_copy_to_fortran_string(const char *text, char *result, size_t length);

/*
 * The lengths of the datatype arrays of MPI_Alltoallw and MPI_Neighbor_alltoallw; 0 for an invalid
 * `comm`.
 */
int mini_mpi_get_peer_count(MPI_Comm comm);
int mini_mpi_get_degree(MPI_Comm comm, bool is_outgoing);
