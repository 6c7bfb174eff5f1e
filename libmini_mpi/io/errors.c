#include "libmini_mpi/io/errors.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libmini_mpi/coll/coll.h"
#include "libmini_mpi/progress/communicator.h"

static int map_errno_to_class(int error)
{
    switch (error) {
    case ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM:
        return MPI_ERR_ACCESS;
    case EROFS:
        return MPI_ERR_READ_ONLY;
    case ENOSPC:
        return MPI_ERR_NO_SPACE;
    case EDQUOT:
    case EFBIG:
        return MPI_ERR_QUOTA;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
        return MPI_ERR_BAD_FILE;
    case EBUSY:
    case ETXTBSY:
        return MPI_ERR_FILE_IN_USE;
    default:
        return MPI_ERR_IO;
    }
}

int file_report_error(int error, const char *verb, const char *path)
{
    return fail(map_errno_to_class(error), "cannot %s '%s': %s%s", verb, path, strerror(error),
                error == EFBIG ? " (see `ulimit -f`)" : "");
}

/*
 * Collective. Finds the lowest `rank` whose value is not `expected`; comm->size if there is none.
 */
static int find_differing_rank(struct comm *comm, int64_t own_value, int64_t expected, int *rank,
                               int64_t *value)
{
    int64_t *values = allocate(comm->size, sizeof *values);
    int error = coll_allgather(&own_value, values, sizeof own_value, comm, BLOCKING);
    for (*rank = 0; *rank < comm->size && values[*rank] == expected;)
        ++*rank;
    *value = *rank < comm->size ? values[*rank] : expected;
    free(values);
    return error;
}

int file_agree_on_error(struct comm *comm, int error)
{
    int rank;
    int64_t error_class;
    TRY(find_differing_rank(comm, error, MPI_SUCCESS, &rank, &error_class));
    if (rank == comm->size)
        return MPI_SUCCESS;
    char error_message[MPI_MAX_ERROR_STRING];
    snprintf(error_message, sizeof error_message, "%s", error ? get_error_message() : "");
    TRY(coll_bcast(error_message, sizeof error_message, rank, comm, BLOCKING));
    return error ? error : fail((int)error_class, "on rank %d: %s", rank, error_message);
}

int file_check_same_value(struct comm *comm, int64_t value, const char *name)
{
    int rank;
    int64_t other_value;
    TRY(find_differing_rank(comm, value, value, &rank, &other_value));
    if (rank == comm->size)
        return MPI_SUCCESS;
    return fail(MPI_ERR_NOT_SAME, "%s is %" PRId64 " on this rank, but %" PRId64 " on rank %d",
                name, value, other_value, rank);
}
