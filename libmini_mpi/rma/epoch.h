/* Checks that the active and passive target synchronization calls share. */
#pragma once

#include "libmini_mpi/rma/win.h"

static inline int win_check_assert(int assertion, int allowed)
{
    if (likely(!(assertion & ~allowed)))
        return MPI_SUCCESS;
    return fail(MPI_ERR_ASSERT,
                "assert is %d, but the bits %#x are not MPI_MODE_ flags of this call", assertion,
                assertion & ~allowed);
}

/* Fails if an access epoch, other than a fence's, is open. */
static inline int win_check_no_access(const struct win *win)
{
    if (win->started)
        return fail(MPI_ERR_RMA_SYNC,
                    "win has an open MPI_Win_start epoch; call MPI_Win_complete first");
    if (win->locked_all)
        return fail(MPI_ERR_RMA_SYNC,
                    "win has an open MPI_Win_lock_all epoch; call MPI_Win_unlock_all first");
    for (int rank = 0; win->lock_count; rank++)
        if (win->targets[rank].access != ACCESS_NONE)
            return fail(MPI_ERR_RMA_SYNC,
                        "win has an open lock epoch on rank %d; call MPI_Win_unlock first", rank);
    return MPI_SUCCESS;
}

static inline int win_check_no_exposure(const struct win *win)
{
    return win->posted
               ? fail(MPI_ERR_RMA_SYNC, "win has an open exposure epoch; call MPI_Win_wait first")
               : MPI_SUCCESS;
}
