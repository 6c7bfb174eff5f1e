/* All ranks share one page cache, so rank 0 syncs for all, and readers need no sync. */
#include "libmini_mpi/io/durability.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "libmini_mpi/coll/coll.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/core/info.h"
#include "libmini_mpi/io/file.h"
#include "libmini_mpi/io/file_request.h"

static const char SYNC_KEY[] = "mini_mpi_sync_on_close";

int durability_apply_hints(struct file *file, const struct info *hints)
{
    const char *value = info_get(hints, SYNC_KEY);
    if (!value)
        return MPI_SUCCESS;
    if (!info_is_true(hints, SYNC_KEY) && !info_is_false(hints, SYNC_KEY))
        return fail(MPI_ERR_INFO_VALUE, "%s is \"%s\", but must be true or false", SYNC_KEY, value);
    file->durability.sync_on_close = info_is_true(hints, SYNC_KEY);
    return MPI_SUCCESS;
}

void durability_report_hints(const struct file *file, struct info *info)
{
    info_set(info, SYNC_KEY, file->durability.sync_on_close ? "true" : "false");
}

static bool will_sync_on_close(const struct file *file)
{
    return file->durability.sync_on_close && !(file->mode & MPI_MODE_DELETE_ON_CLOSE);
}

void durability_record_write(struct file *file, int64_t start, int64_t end, int64_t bytes)
{
    struct durability *state = &file->durability;
    atomic_store_explicit(&state->modified, true, memory_order_relaxed);
    if (!will_sync_on_close(file) || atomic_exchange(&state->is_locked, true))
        return;
    /* Count only bytes beyond state->end, or every overwrite would reach the device. */
    if (end > state->end) {
        start = max(start, state->end);
        state->start = state->pending_bytes ? state->start : start;
        state->end = end;
        state->pending_bytes += min(bytes, end - start);
    }
    atomic_store_explicit(&state->is_locked, false, memory_order_release);
}

void durability_start_writeback(struct file *file)
{
    struct durability *state = &file->durability;
    if (!will_sync_on_close(file) || atomic_exchange(&state->is_locked, true))
        return;
    if (state->pending_bytes >= WRITEBACK_BYTES) {
        file_require_descriptor(file);
        /* Without a WAIT flag this consumes no I/O error, so fdatasync still reports it. */
        sync_file_range(file->fd, state->start, state->end - state->start, SYNC_FILE_RANGE_WRITE);
        state->pending_bytes = 0;
    }
    atomic_store_explicit(&state->is_locked, false, memory_order_release);
}

/* EINVAL means that the file does not support syncing, which is an error only if `required`. */
static int sync_file_descriptor(const struct file *file, bool required)
{
    file_require_descriptor(file);
    struct suspended_call call = call_suspend();
    int error = fdatasync(file->fd) == 0 ? 0 : errno;
    call_resume(call);
    if (!error || (error == EINVAL && !required))
        return MPI_SUCCESS;
    return file_report_error(error, "flush", file->path);
}

int mpi_file_sync(struct file *fh)
{
    int error = file_drain_requests(fh);
    bool modified = atomic_exchange(&fh->durability.modified, false);
    error = file_agree_on_error(fh->comm, error);
    if (!error) {
        bool syncs = fh->comm->rank == 0 && !(fh->mode & MPI_MODE_RDONLY);
        error = file_agree_on_error(fh->comm,
                                    syncs ? sync_file_descriptor(fh, fh->is_regular) : MPI_SUCCESS);
    }
    if (error && modified)
        fh->durability.modified = true;
    return error;
}

int durability_sync_on_close(struct file *file)
{
    int error = file_drain_requests(file);
    if (file->mode & (MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE))
        return error;
    if (file->durability.modified && file->durability.sync_on_close)
        file->shared->needs_sync = true;
    TRY(coll_barrier(file->comm, BLOCKING));
    if (file->comm->rank != 0 || !file->shared->needs_sync)
        return error;
    int sync_error = sync_file_descriptor(file, false);
    return sync_error ? sync_error : error;
}
