/* Converts between a status's byte count and element counts of a datatype. */
#include <inttypes.h>

#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/core/status.h"
#include "libmini_mpi/datatype/datatype.h"

int mpi_get_count(const MPI_Status *status, struct datatype *datatype, int64_t *count)
{
    int64_t bytes = status_get_bytes(status), size = datatype->size;
    *count = size == 0 ? 0 : bytes % size == 0 ? bytes / size : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int mpi_get_elements(const MPI_Status *status, struct datatype *datatype, int64_t *count)
{
    int64_t bytes = status_get_bytes(status);
    if (bytes < 0)
        return fail(MPI_ERR_ARG,
                    "status has a byte count of %" PRId64 ", so no MPI call has set it", bytes);
    struct type_signature signature = datatype_get_signature(datatype, bytes);
    *count =
        signature.bytes == bytes || datatype->size == 0 ? signature.element_count : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int mpi_status_set_elements(MPI_Status *status, struct datatype *datatype, int64_t count)
{
    int64_t bytes = count < 0 ? -1 : datatype_elements_to_bytes(datatype, count);
    if (bytes < 0)
        return fail(MPI_ERR_COUNT,
                    "count is %" PRId64
                    ", but must be non-negative and amount to less than 2^63 bytes",
                    count);
    status_set_bytes(status, bytes);
    return MPI_SUCCESS;
}
