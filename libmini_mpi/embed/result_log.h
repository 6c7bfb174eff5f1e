/* An anonymous file through which an embedded job's processes return results to the caller. */
#pragma once

#include "mini_mpi.h"
#include "shm/base/base.h"

enum record_kind { RECORD_DATA, RECORD_STDOUT, RECORD_STDERR, RECORD_JOB_RESULT };

/* Returns the log's descriptor, or -1. */
int result_log_create(void);

/* Any number of processes may append at once. Returns false and sets errno on failure. */
bool result_log_append(int log_fd, enum record_kind kind, int rank, const void *bytes, size_t size);

/* Appends each record to its buffer in result->by_rank, if allocated, or to `job_result`. */
void result_log_read(int log_fd, struct mini_mpi_result *result, struct mini_mpi_bytes *job_result);
