/* C wrappers for a Fortran program's callbacks, and conversion of its attribute values. */
#pragma once

#include "libmini_mpi/fortran/arguments.h"

/* Any function, in either language. It is cast to its real type to be called. */
typedef void procedure(void);

enum errhandler_object_kind {
    ERRHANDLER_Comm,
    ERRHANDLER_File,
    ERRHANDLER_Session,
    ERRHANDLER_Win
};

/* Each returns the trampoline for `fortran`, or null if all slots are occupied. */
procedure *mini_mpi_wrap_operation(procedure *fortran);
procedure *mini_mpi_wrap_errhandler(procedure *fortran, enum errhandler_object_kind kind);

#define HANDLER(Kind, fortran)                                                                     \
    ((MPI_##Kind##_errhandler_function *)mini_mpi_wrap_errhandler(fortran, ERRHANDLER_##Kind))

int mini_mpi_start_grequest(typeof(MPI_Grequest_start) *start, procedure *query, procedure *release,
                            procedure *cancel, MPI_Aint *extra_state, MPI_Request *request);

/*
 * Returns the extra state for a keyval that uses the callbacks below. With `is_mpi1`, attribute
 * values are default integers.
 */
void *mini_mpi_intern_keyval(procedure *copy, procedure *delete, MPI_Aint extra_state,
                             bool is_mpi1);

MPI_Comm_copy_attr_function mini_mpi_copy_Comm;
MPI_Type_copy_attr_function mini_mpi_copy_Type;
MPI_Win_copy_attr_function mini_mpi_copy_Win;
MPI_Comm_delete_attr_function mini_mpi_delete_Comm;
MPI_Type_delete_attr_function mini_mpi_delete_Type;
MPI_Win_delete_attr_function mini_mpi_delete_Win;

/* Whether `keyval` is predefined, and its attribute points to an int. */
static inline bool is_int_valued_keyval(int keyval)
{
    switch (keyval) {
    case MPI_TAG_UB:
    case MPI_IO:
    case MPI_HOST:
    case MPI_WTIME_IS_GLOBAL:
    case MPI_APPNUM:
    case MPI_LASTUSEDCODE:
    case MPI_UNIVERSE_SIZE:
    case MPI_WIN_DISP_UNIT:
    case MPI_WIN_CREATE_FLAVOR:
    case MPI_WIN_MODEL:
        return true;
    default:
        return false;
    }
}

/*
 * C reads a value set in Fortran as a pointer to it, and Fortran reads a C pointer as an integer.
 */
MPI_Aint mini_mpi_unbox_value(int keyval, void *attribute);
