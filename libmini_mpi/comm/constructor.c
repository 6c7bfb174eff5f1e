/* Steps that all communicator constructors share. */
#include "libmini_mpi/comm/constructor.h"

#include "libmini_mpi/comm/hints.h"
#include "libmini_mpi/core/errhandler.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/core/session.h"

struct comm *comm_reserve_child(const struct comm *parent)
{
    struct comm *comm = comm_reserve(parent->object.endpoint);
    errhandler_inherit(&comm->object, &parent->object);
    comm->session = session_retain(parent->session);
    return comm;
}

int comm_finish_construction(struct comm *comm, int error, const struct info *info,
                             struct comm **result)
{
    *result = error == MPI_SUCCESS ? comm : nullptr;
    if (*result)
        comm_apply_hints(comm, info);
    else if (comm)
        object_release(&comm->object);
    return error;
}

int comm_check_intra(const struct comm *comm, const char *name)
{
    return require(!comm->local, MPI_ERR_COMM,
                   "%s is an intercommunicator, but must be an intracommunicator", name);
}

int comm_check_inter(const struct comm *comm, const char *name)
{
    return require(comm->local, MPI_ERR_COMM,
                   "%s is an intracommunicator, but must be an intercommunicator", name);
}
