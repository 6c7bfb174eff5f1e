/*
 * One-sided calls under --check. In this library an access is complete when its call returns, but
 * the standard lets it last until the epoch ends or is flushed, so its buffers are tracked until
 * then.
 */
#include <stdlib.h>

#include "libmini_mpi/check/buffer_tracker.h"
#include "libmini_mpi/check/message_metadata.h"
#include "libmini_mpi/check/side_table.h"
#include "libmini_mpi/datatype/predefined.h"
#include "libmini_mpi/rma/win.h"

struct window_trackers {
    struct buffer_tracker **by_rank; /* for each target, a list of the incomplete accesses */
};

static struct window_trackers *get_window_trackers(const struct win *win)
{
    static struct side_table windows;
    struct window_trackers *trackers = side_table_get_value(&windows, win, sizeof *trackers);
    if (!trackers->by_rank)
        trackers->by_rank = allocate(win->size, sizeof *trackers->by_rank);
    return trackers;
}

/* Accesses */

struct checked_access {
    struct win *win;
    int rank;
    struct buffer target;
    struct buffer_tracker *tracker;
};

static struct checked_access make_checked_access(struct win *win, int rank, int64_t count,
                                                 struct datatype *type)
{
    return (struct checked_access){win, rank, {nullptr, count, type}, tracker_create()};
}

static bool is_packed_buffer(const struct buffer *buffer)
{
    return buffer->type->basic == DATATYPE(PACKED);
}

/* Compares type signatures. The call itself reports a count that is too large. */
static NEVER_INLINE void check_target_type(const char *name, const struct buffer *local,
                                           const struct buffer *target)
{
    int64_t bytes;
    if (ckd_mul(&bytes, target->count, target->type->size))
        return;
    bytes = min(bytes, buffer_get_bytes(local));
    if (is_packed_buffer(local) || is_packed_buffer(target) ||
        datatype_get_signature(local->type, bytes).hash ==
            datatype_get_signature(target->type, bytes).hash)
        return;
    FILE *diagnostic = diagnostic_begin();
    fputs("the types differ: ", diagnostic);
    print_call_site(diagnostic, get_call_site());
    fputs(" has ", diagnostic);
    print_elements(diagnostic, local->type, local->count);
    fprintf(diagnostic, " in %s, but ", name);
    print_elements(diagnostic, target->type, target->count);
    fputs(" at the target", diagnostic);
    diagnostic_abort(diagnostic);
}

static ALWAYS_INLINE void add_access_buffer(const struct checked_access *access, const char *name,
                                            const struct buffer *buffer, enum buffer_use use)
{
    if (access->rank == MPI_PROC_NULL)
        return;
    if (buffer->type != access->target.type)
        check_target_type(name, buffer, &access->target);
    tracker_add_buffer(access->tracker, name, buffer, use);
}

static ALWAYS_INLINE struct checked_access
begin_checked_transfer(const struct buffer *origin, enum buffer_use use, int rank, int64_t count,
                       struct datatype *type, struct win *win)
{
    struct checked_access access = make_checked_access(win, rank, count, type);
    add_access_buffer(&access, "origin_addr", origin, use);
    tracker_activate(access.tracker);
    return access;
}

static struct checked_access begin_checked_update(const struct buffer *origin,
                                                  const struct buffer *result, int rank,
                                                  int64_t count, struct datatype *type,
                                                  const struct op *op, struct win *win)
{
    struct checked_access access = make_checked_access(win, rank, count, type);
    if (op != OP(NO_OP))
        add_access_buffer(&access, "origin_addr", origin, BUFFER_READ);
    add_access_buffer(&access, "result_addr", result, BUFFER_WRITTEN);
    tracker_activate(access.tracker);
    return access;
}

static ALWAYS_INLINE int end_checked_access(struct checked_access access, int error)
{
    if (error != MPI_SUCCESS || access.rank == MPI_PROC_NULL)
        return tracker_end_call(access.tracker, error, nullptr);
    struct buffer_tracker **list = &get_window_trackers(access.win)->by_rank[access.rank];
    tracker_record_checksums(access.tracker, BUFFER_WRITTEN);
    access.tracker->next = *list;
    *list = access.tracker;
    return error;
}

int checked_put(const struct buffer *origin_addr, int target_rank, int64_t target_disp,
                int64_t target_count, struct datatype *target_datatype, struct win *win)
{
    struct checked_access access = begin_checked_transfer(origin_addr, BUFFER_READ, target_rank,
                                                          target_count, target_datatype, win);
    return end_checked_access(
        access, mpi_put(origin_addr, target_rank, target_disp, target_count, target_datatype, win));
}

int checked_get(const struct buffer *origin_addr, int target_rank, int64_t target_disp,
                int64_t target_count, struct datatype *target_datatype, struct win *win)
{
    struct checked_access access = begin_checked_transfer(origin_addr, BUFFER_WRITTEN, target_rank,
                                                          target_count, target_datatype, win);
    return end_checked_access(
        access, mpi_get(origin_addr, target_rank, target_disp, target_count, target_datatype, win));
}

int checked_accumulate(const struct buffer *origin_addr, int target_rank, int64_t target_disp,
                       int64_t target_count, struct datatype *target_datatype, struct op *op,
                       struct win *win)
{
    struct checked_access access = begin_checked_transfer(origin_addr, BUFFER_READ, target_rank,
                                                          target_count, target_datatype, win);
    return end_checked_access(access, mpi_accumulate(origin_addr, target_rank, target_disp,
                                                     target_count, target_datatype, op, win));
}

int checked_get_accumulate(const struct buffer *origin_addr, const struct buffer *result_addr,
                           int target_rank, int64_t target_disp, int64_t target_count,
                           struct datatype *target_datatype, struct op *op, struct win *win)
{
    struct checked_access access = begin_checked_update(origin_addr, result_addr, target_rank,
                                                        target_count, target_datatype, op, win);
    return end_checked_access(access,
                              mpi_get_accumulate(origin_addr, result_addr, target_rank, target_disp,
                                                 target_count, target_datatype, op, win));
}

int checked_fetch_and_op(const void *origin_addr, void *result_addr, struct datatype *datatype,
                         int target_rank, int64_t target_disp, struct op *op, struct win *win)
{
    struct checked_access access = begin_checked_update(
        &(struct buffer){(void *)origin_addr, 1, datatype},
        &(struct buffer){result_addr, 1, datatype}, target_rank, 1, datatype, op, win);
    return end_checked_access(access, mpi_fetch_and_op(origin_addr, result_addr, datatype,
                                                       target_rank, target_disp, op, win));
}

int checked_compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr,
                             struct datatype *datatype, int target_rank, int64_t target_disp,
                             struct win *win)
{
    struct checked_access access = begin_checked_update(
        &(struct buffer){(void *)origin_addr, 1, datatype},
        &(struct buffer){result_addr, 1, datatype}, target_rank, 1, datatype, nullptr, win);
    return end_checked_access(access,
                              mpi_compare_and_swap(origin_addr, compare_addr, result_addr, datatype,
                                                   target_rank, target_disp, win));
}

/* A wait or a flush can complete a request-based call, so its buffers are checked only once. */

int checked_rput(const struct buffer *origin_addr, int target_rank, int64_t target_disp,
                 int64_t target_count, struct datatype *target_datatype, struct win *win,
                 struct request **request)
{
    tracker_finish(begin_checked_transfer(origin_addr, BUFFER_READ, target_rank, target_count,
                                          target_datatype, win)
                       .tracker);
    return mpi_rput(origin_addr, target_rank, target_disp, target_count, target_datatype, win,
                    request);
}

int checked_rget(const struct buffer *origin_addr, int target_rank, int64_t target_disp,
                 int64_t target_count, struct datatype *target_datatype, struct win *win,
                 struct request **request)
{
    tracker_finish(begin_checked_transfer(origin_addr, BUFFER_WRITTEN, target_rank, target_count,
                                          target_datatype, win)
                       .tracker);
    return mpi_rget(origin_addr, target_rank, target_disp, target_count, target_datatype, win,
                    request);
}

int checked_raccumulate(const struct buffer *origin_addr, int target_rank, int64_t target_disp,
                        int64_t target_count, struct datatype *target_datatype, struct op *op,
                        struct win *win, struct request **request)
{
    tracker_finish(begin_checked_transfer(origin_addr, BUFFER_READ, target_rank, target_count,
                                          target_datatype, win)
                       .tracker);
    return mpi_raccumulate(origin_addr, target_rank, target_disp, target_count, target_datatype, op,
                           win, request);
}

int checked_rget_accumulate(const struct buffer *origin_addr, const struct buffer *result_addr,
                            int target_rank, int64_t target_disp, int64_t target_count,
                            struct datatype *target_datatype, struct op *op, struct win *win,
                            struct request **request)
{
    tracker_finish(begin_checked_update(origin_addr, result_addr, target_rank, target_count,
                                        target_datatype, op, win)
                       .tracker);
    return mpi_rget_accumulate(origin_addr, result_addr, target_rank, target_disp, target_count,
                               target_datatype, op, win, request);
}

/* Synchronization. Buffers are verified before the call, while no other rank may reuse them. */

static void finish_tracker_list(struct buffer_tracker **list)
{
    for (struct buffer_tracker *tracker; (tracker = *list);) {
        *list = tracker->next;
        tracker_finish(tracker);
    }
}

static void finish_target_trackers(const struct win *win, int rank)
{
    if ((unsigned)rank < (unsigned)win->size)
        finish_tracker_list(&get_window_trackers(win)->by_rank[rank]);
}

static void finish_window_trackers(const struct win *win)
{
    struct buffer_tracker **lists = get_window_trackers(win)->by_rank;
    for (int rank = 0; rank < win->size; rank++)
        finish_tracker_list(&lists[rank]);
}

/* Aborts if an access in a fence epoch is incomplete. The call itself reports other open epochs. */
static void require_fence_completion(const struct win *win, const char *action)
{
    struct buffer_tracker **lists = get_window_trackers(win)->by_rank;
    for (int rank = 0; rank < win->size; rank++) {
        if (!lists[rank] || win->targets[rank].access != ACCESS_NONE)
            continue;
        FILE *diagnostic = diagnostic_begin();
        print_call_site(diagnostic, get_call_site());
        fprintf(diagnostic, "%s, but no MPI_Win_fence has completed ", action);
        print_call_site(diagnostic, lists[rank]->origin);
        diagnostic_abort(diagnostic);
    }
}

int checked_win_fence(int assert, struct win *win)
{
    if (assert &MPI_MODE_NOPRECEDE)
        require_fence_completion(win, " asserts MPI_MODE_NOPRECEDE");
    finish_window_trackers(win);
    return mpi_win_fence(assert, win);
}

int checked_win_start(struct group *group, int assert, struct win *win)
{
    require_fence_completion(win, " begins an epoch");
    return mpi_win_start(group, assert, win);
}

int checked_win_lock(int lock_type, int rank, int assert, struct win *win)
{
    if (win->fenced)
        require_fence_completion(win, " begins an epoch");
    return mpi_win_lock(lock_type, rank, assert, win);
}

int checked_win_lock_all(int assert, struct win *win)
{
    require_fence_completion(win, " begins an epoch");
    return mpi_win_lock_all(assert, win);
}

int checked_win_free(struct win **win)
{
    require_fence_completion(*win, " frees the window");
    struct window_trackers *trackers = get_window_trackers(*win);
    TRY(mpi_win_free(win));
    free(trackers->by_rank);
    trackers->by_rank = nullptr;
    return MPI_SUCCESS;
}

int checked_win_complete(struct win *win)
{
    finish_window_trackers(win);
    return mpi_win_complete(win);
}

int checked_win_unlock(int rank, struct win *win)
{
    finish_target_trackers(win, rank);
    return mpi_win_unlock(rank, win);
}

int checked_win_flush(int rank, struct win *win)
{
    finish_target_trackers(win, rank);
    return mpi_win_flush(rank, win);
}

int checked_win_flush_local(int rank, struct win *win)
{
    finish_target_trackers(win, rank);
    return mpi_win_flush_local(rank, win);
}

int checked_win_unlock_all(struct win *win)
{
    finish_window_trackers(win);
    return mpi_win_unlock_all(win);
}

int checked_win_flush_all(struct win *win)
{
    finish_window_trackers(win);
    return mpi_win_flush_all(win);
}

int checked_win_flush_local_all(struct win *win)
{
    finish_window_trackers(win);
    return mpi_win_flush_local_all(win);
}

int checked_win_create(void *base, int64_t size, int64_t disp_unit, struct info *info,
                       struct comm *comm, struct win **win)
{
    struct buffer_tracker *tracker = tracker_create();
    tracker_add_buffer(tracker, "base", &(struct buffer){base, size, DATATYPE(BYTE)}, BUFFER_READ);
    tracker_free(tracker);
    return mpi_win_create(base, size, disp_unit, info, comm, win);
}
