/*
 * libmpi_cxx.so.40. Open MPI 4's mpi.h has inline C++ classes, whose virtual functions make every
 * C++ program that includes it import these symbols, even if it uses only the C interface.
 */
#include <stdio.h>

#include "libmini_mpi/fortran/arguments.h"

/* The layout of the classes MPI::Comm, MPI::Datatype and MPI::Win. */
#define CXX_OBJECT(Handle)                                                                         \
    struct {                                                                                       \
        const void *vtable;                                                                        \
        Handle handle;                                                                             \
    }

typedef CXX_OBJECT(MPI_Comm) cxx_comm;
typedef CXX_OBJECT(MPI_Datatype) cxx_datatype;
typedef CXX_OBJECT(MPI_Win) cxx_win;

/* The class is abstract, so the constructor of a derived class sets `vtable`. */
static void construct_comm(cxx_comm *comm)
{
    comm->handle = MPI_COMM_NULL;
}

static void free_datatype(cxx_datatype *datatype)
{
    MPI_Type_free(&datatype->handle);
}

static void free_win(cxx_win *win)
{
    MPI_Win_free(&win->handle);
}

static void reject_cxx_operation(void)
{
    fputs("mini_mpi: MPI::Op::Init calls ompi_op_set_cxx_callback, but mini_mpi lacks the C++ "
          "bindings, which MPI-3 removed; call MPI_Op_create instead\n",
          stderr);
    PMPI_Abort(MPI_COMM_WORLD, 1);
}

ALIAS(construct_comm, "_ZN3MPI4CommC2Ev");
ALIAS(free_datatype, "_ZN3MPI8Datatype4FreeEv");
ALIAS(free_win, "_ZN3MPI3Win4FreeEv");
ALIAS(reject_cxx_operation, "ompi_op_set_cxx_callback");
ALIAS(reject_cxx_operation, "ompi_mpi_cxx_op_intercept");
