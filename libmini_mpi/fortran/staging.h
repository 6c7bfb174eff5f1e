/*
 * Contiguous copies of array sections, for the requests whose section no datatype can describe:
 * a reduction has one datatype for both buffers, and other collectives and partitioned transfers
 * have one for all blocks. The calls that start and complete requests copy in and out.
 * Requests and datatypes are Fortran handles here.
 */
#pragma once

#include "libmini_mpi/fortran/descriptor.h"
#include "libmini_mpi/fortran/process.h"

struct staged_request;

struct staged_request *mini_mpi_create_staged_request(bool is_persistent);

/* Sets `*address` to the buffer that MPI must use for `array`. Returns an error code. */
int mini_mpi_stage_buffer(struct staged_request *staged, const struct descriptor *array,
                          const char *name, bool is_output, void **address);

/* Each partition has `count` elements of `datatype`. */
void mini_mpi_set_partition_layout(struct staged_request *staged, MPI_Count count, int datatype);

/*
 * Associates `staged` with `*request`, or frees `staged` if `error`, the result of the call that
 * creates the request, is not MPI_SUCCESS.
 */
void mini_mpi_register_staged_request(struct staged_request *staged, const int *request, int error);

static inline bool has_staged_requests(void)
{
    return __builtin_expect(
        atomic_load_explicit(&mini_mpi_process->staged_request_count, memory_order_relaxed), 0);
}

/* Call before MPI_Start and MPI_Startall. */
void mini_mpi_start_staged_requests(int count, const int *requests);

/* Call before MPI may complete or free `requests`, after which their handles may be reused. */
struct staged_request **mini_mpi_find_staged_requests(int count, const int *requests);

/* Call after that MPI call. Frees `staged`, the result of mini_mpi_find_staged_requests. */
void mini_mpi_finish_staged_requests(struct staged_request **staged, int count,
                                     const int *requests);

/*
 * Call before MPI_Pready, and after an MPI_Parrived that sets its flag. The range includes `last`.
 */
void mini_mpi_copy_partitions_in(int request, int first, int last);
void mini_mpi_copy_partition_out(int request, int partition);
