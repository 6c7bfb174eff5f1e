#include "libmini_mpi/rma/target_location.h"

/* Computes the byte range [low, high) of `count` elements at `offset`. False on overflow. */
static bool compute_access_bounds(int64_t offset, int64_t count, const struct datatype *type,
                                  int64_t *low, int64_t *high)
{
    int64_t last_offset;
    return !ckd_mul(&last_offset, count - 1, type->extent) &&
           !ckd_add(&offset, offset, type->true_lb) && !ckd_add(low, offset, min(last_offset, 0)) &&
           !ckd_add(&offset, offset, type->true_extent) &&
           !ckd_add(high, offset, max(last_offset, 0));
}

int win_locate_target(struct win *win, int rank, int64_t disp, int64_t count, struct datatype *type,
                      struct target_location *location)
{
    TRY(win_check_rank(win, rank, "target_rank"));
    struct win_target *target = &win->targets[rank];
    if (target->access < ACCESS_STARTED && !win->fenced)
        return fail(MPI_ERR_RMA_SYNC,
                    "win has no open access epoch for target_rank %d; call MPI_Win_fence, "
                    "MPI_Win_start or MPI_Win_lock first",
                    rank);
    bool dynamic = win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    if (disp < 0 && !dynamic)
        return fail(MPI_ERR_DISP, "target_disp is %" PRId64 ", but must not be negative", disp);
    *location = (struct target_location){.target = target, .direct = true};
    if (count == 0 || type->size == 0)
        return MPI_SUCCESS;

    int64_t bytes, offset, low, high;
    if (ckd_mul(&bytes, count, type->size) ||
        ckd_mul(&offset, disp, dynamic ? 1 : target->disp_unit) ||
        !compute_access_bounds(offset, count, type, &low, &high))
        return fail(MPI_ERR_RMA_RANGE,
                    "target_disp %" PRId64 " and target_count %" PRId64
                    " overflow the address range",
                    disp, count);
    win->last_access = low + rank;
    if (dynamic)
        return win_locate_attached(win, rank, (struct buffer){(void *)offset, count, type}, low,
                                   high, location);
    const struct win_region *region = &target->region;
    if (low < 0 || high > region->size)
        return fail(MPI_ERR_RMA_RANGE,
                    "target_disp %" PRId64 " and target_count %" PRId64 " select bytes %" PRId64
                    " to %" PRId64 ", but the window size on target_rank %d is %" PRId64,
                    disp, count, low, high - 1, rank, region->size);
    location->direct = region->mapped;
    intptr_t base = location->direct ? (intptr_t)region->mapped : region->address;
    location->data = cursor_make(&(struct buffer){(void *)(base + offset), count, type});
    return MPI_SUCCESS;
}
