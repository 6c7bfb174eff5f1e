/* Translation of statuses. */
#pragma once

#include <limits.h>
#include <stdlib.h>

#include "libmini_mpi/abi/translation.h"
#include "libmini_mpi/core/error.h"
#include "libmini_mpi/core/status.h"

/* Marks MPI_SOURCE and MPI_ERROR as unset, because a call may leave either as it was. */
enum { UNSET_FIELD = INT_MIN };

/* An array of statuses is on the stack up to this length, and otherwise on the heap. */
enum { STACK_STATUS_COUNT = 64 };

static ALWAYS_INLINE bool is_status_ignored(const foreign_status *status)
{
    return (uintptr_t)status <= FOREIGN_MPI_STATUS_IGNORE;
}

/* For an output. Returns the status to pass to the runtime: `storage`, or MPI_STATUS_IGNORE. */
static ALWAYS_INLINE MPI_Status *prepare_status(const foreign_status *status, MPI_Status *storage)
{
    if (is_status_ignored(status))
        return MPI_STATUS_IGNORE;
    storage->MPI_SOURCE = storage->MPI_ERROR = UNSET_FIELD;
    return storage;
}

/* Exports the fields that have been set since prepare_status. */
static ALWAYS_INLINE void finish_status(foreign_status *status, const MPI_Status *standard)
{
    if (unlikely(standard->MPI_ERROR != UNSET_FIELD))
        status->MPI_ERROR = export_error(standard->MPI_ERROR);
    int source = standard->MPI_SOURCE, tag = standard->MPI_TAG;
    if (unlikely(source < 0 || tag < 0)) {
        if (source == UNSET_FIELD)
            return;
        source = export_rank(source);
        tag = export_tag(tag);
    }
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    foreign_status_set_hidden(status, status_get_bytes(standard), status_is_cancelled(standard));
}

static ALWAYS_INLINE MPI_Status *prepare_statuses(const foreign_status *statuses,
                                                  MPI_Status *stack_array, int count)
{
    if (is_status_ignored(statuses))
        return MPI_STATUSES_IGNORE;
    MPI_Status *standard =
        count <= STACK_STATUS_COUNT ? stack_array : reallocate(nullptr, count, sizeof *standard);
    for (int i = 0; i < count; i++)
        prepare_status(statuses, &standard[i]);
    return standard;
}

static ALWAYS_INLINE void finish_statuses(foreign_status *statuses, MPI_Status *standard,
                                          const MPI_Status *stack_array, int count)
{
    if (!standard)
        return;
    for (int i = 0; i < count; i++)
        finish_status(&statuses[i], &standard[i]);
    if (standard != stack_array)
        free(standard);
}

/*
 * For the calls that read or modify a status. They do not interpret the source, tag and error,
 * which may be uninitialized, so only the layout changes.
 */
static ALWAYS_INLINE MPI_Status *unpack_status(const foreign_status *status, MPI_Status *storage)
{
    if (is_status_ignored(status))
        return MPI_STATUS_IGNORE;
    status_set(storage, status->MPI_SOURCE, status->MPI_TAG, foreign_status_get_bytes(status));
    status_set_cancelled(storage, foreign_status_is_cancelled(status));
    storage->MPI_ERROR = status->MPI_ERROR;
    return storage;
}

static ALWAYS_INLINE void pack_status(foreign_status *status, const MPI_Status *standard)
{
    status->MPI_SOURCE = standard->MPI_SOURCE;
    status->MPI_TAG = standard->MPI_TAG;
    status->MPI_ERROR = standard->MPI_ERROR;
    foreign_status_set_hidden(status, status_get_bytes(standard), status_is_cancelled(standard));
}

/* MPI_Status_c2f and so on. */
static inline int copy_foreign_status(const void *from, void *to)
{
    if (is_status_ignored(from) || is_status_ignored(to))
        return fail(MPI_ERR_ARG, "the %s status is NULL or MPI_STATUS_IGNORE",
                    is_status_ignored(from) ? "input" : "output");
    memmove(to, from, sizeof(foreign_status));
    return MPI_SUCCESS;
}
