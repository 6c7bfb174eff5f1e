/* Reads and writes: computes an access's file range and runs its transfer, blocking or not. */
#include "libmini_mpi/io/access.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>

#include "libmini_mpi/coll/coll.h"
#include "libmini_mpi/io/file_request.h"
#include "libmini_mpi/io/transfer.h"
#include "libmini_mpi/progress/request.h"

enum { MIN_BACKGROUND_BYTES = 64 << 10, SLOW_WRITE_BYTES = 16 << 20 };

static int64_t get_bytes_in_file(const struct file *file, const struct buffer *buffer)
{
    return file->view.is_external32 ? buffer->count * buffer->type->external_size
                                    : buffer_get_bytes(buffer);
}

static int check_file_access(const struct file *file, int flags, int64_t bytes)
{
    if (flags & IO_WRITE)
        TRY(file_check_writable(file));
    else if (file->mode & MPI_MODE_WRONLY)
        return fail(MPI_ERR_ACCESS, "'%s' was opened with MPI_MODE_WRONLY", file->path);
    if (!(flags & (IO_SHARED | IO_ORDERED)))
        TRY(file_check_seekable(file));
    if (bytes % file->view.etype_bytes != 0)
        return fail(MPI_ERR_TYPE,
                    "count and datatype specify %" PRId64
                    " bytes, which is not a multiple of the etype size %" PRId64,
                    bytes, file->view.etype_bytes);
    if (bytes > 0 && (flags & IO_WRITE) && file->view.physical_filetype->size == 0)
        return fail(MPI_ERR_TYPE, "cannot write %" PRId64 " bytes: the view's filetype has size 0",
                    bytes);
    return MPI_SUCCESS;
}

/*
 * Collective. Advances the shared file pointer by all ranks' `etype_count`; sets this rank's
 * `offset`.
 */
static int reserve_ordered_range(struct file *file, int64_t etype_count, int64_t *offset)
{
    struct comm *comm = file->comm;
    int64_t *counts = allocate(comm->size, sizeof *counts), lower_ranks_count = 0, total_count = 0;
    int error = coll_allgather(&etype_count, counts, sizeof etype_count, comm, BLOCKING);
    for (int rank = 0; rank < comm->size; rank++) {
        lower_ranks_count += rank < comm->rank ? counts[rank] : 0;
        total_count += counts[rank];
    }
    free(counts);
    TRY(error);
    if (comm->rank == 0)
        *offset = atomic_fetch_add(&file->shared->pointer, total_count);
    TRY(coll_bcast(offset, sizeof *offset, 0, comm, BLOCKING));
    *offset += lower_ranks_count;
    return MPI_SUCCESS;
}

/* Validates an access, advances the file pointer that it uses, and sets `file_cursor`. */
static int locate_file_access(struct file *file, int flags, int64_t offset,
                              const struct buffer *buffer, struct cursor *file_cursor)
{
    const struct file_view *view = &file->view;
    int64_t bytes = get_bytes_in_file(file, buffer);
    int error = check_file_access(file, flags, bytes);
    if (error || view->physical_filetype->size == 0)
        bytes = 0;
    int64_t etype_count = bytes / view->etype_bytes;
    /* Join the collective even after a local error, so that the other ranks do not hang. */
    if (flags & IO_ORDERED)
        TRY(reserve_ordered_range(file, etype_count, &offset));
    else if (flags & IO_ALL)
        TRY(coll_barrier(file->comm, BLOCKING));
    TRY(error);

    bool individual = !(flags & (IO_AT | IO_SHARED | IO_ORDERED));
    if (flags & IO_SHARED)
        offset = atomic_fetch_add(&file->shared->pointer, etype_count);
    else if (individual)
        offset = file->pointer;
    TRY(view_check_range(view, offset, bytes));
    *file_cursor = view_make_cursor(view, offset * view->etype_bytes, bytes);
    if ((flags & IO_WRITE) && bytes > 0 && file->size_limit < INT64_MAX &&
        view_get_file_offset(view, file_cursor->end - 1) >= file->size_limit)
        return file_report_error(EFBIG, "write", file->path);
    if (individual)
        file->pointer += etype_count;
    return MPI_SUCCESS;
}

static int run_blocking_transfer(struct file *file, int flags, const struct buffer *buffer,
                                 struct cursor *file_cursor, MPI_Status *status)
{
    bool writing = flags & IO_WRITE;
    struct file_transfer transfer;
    /*
     * With threads, the call lock is released below, and that lock protects the io_uring. The
     * kernel serializes buffered writes to one file, so the io_uring would only add a context
     * switch to a write.
     */
    file_transfer_begin(&transfer, file, writing, buffer, *file_cursor,
                        call_state.threaded || writing ? URING_NEVER : URING_FOR_LONG_LISTS);
    object_retain(&buffer->type->object);
    /* With finely interleaved views, other ranks may still write to the same pages. */
    bool writes_back = writing && (file->comm->size == 1 || file->view.mean_run_bytes >= MIB);
    struct file_guard guard = file_begin_access(file, writing);
    while (!transfer.done) {
        if (transfer.in_flight_count)
            uring_reap_completions(transfer.in_flight_count);
        else
            file_transfer_advance(&transfer);
        if (writes_back)
            durability_start_writeback(file);
    }
    file_end_access(guard);
    object_release(&buffer->type->object);

    *file_cursor = transfer.file_cursor;
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, transfer.data.position);
    return transfer.error;
}

int file_access_blocking(struct file *file, int flags, int64_t offset, const struct buffer *buffer,
                         MPI_Status *status)
{
    struct cursor file_cursor;
    int error = locate_file_access(file, flags, offset, buffer, &file_cursor);
    if (!error) {
        error = run_blocking_transfer(file, flags, buffer, &file_cursor, status);
        /* After a short read, the individual file pointer stops at the end of the file. */
        if (cursor_get_remaining(&file_cursor) > 0 && !(flags & (IO_AT | IO_SHARED | IO_ORDERED)))
            file->pointer -= cursor_get_remaining(&file_cursor) / file->view.etype_bytes;
    }
    if ((flags & IO_ALL) && (flags & IO_WRITE)) {
        TRY(coll_barrier(file->comm, BLOCKING));
        struct suspended_call call = call_suspend();
        durability_start_writeback(file);
        call_resume(call);
    }
    return error;
}

/* Passing an access to a kernel worker thread costs a few microseconds. */
static bool should_run_in_background(int flags, int64_t bytes)
{
    if (bytes < MIN_BACKGROUND_BYTES)
        return false;
    /* Below SLOW_WRITE_BYTES a write is a copy into the page cache, which needs a second core. */
    cpu_set_t cores;
    return !(flags & IO_WRITE) || bytes >= SLOW_WRITE_BYTES ||
           sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) > 1;
}

int file_start_access(struct file *file, int flags, int64_t offset, const struct buffer *buffer,
                      struct request **request)
{

    struct cursor file_cursor;
    TRY(locate_file_access(file, flags, offset, buffer, &file_cursor));
    /* Atomic mode's lock must not be held between calls. Only main_endpoint uses io_uring. */
    if (file->atomic || file->comm->object.endpoint != &main_endpoint ||
        !should_run_in_background(flags, cursor_get_remaining(&file_cursor))) {
        MPI_Status status;
        TRY(run_blocking_transfer(file, flags, buffer, &file_cursor, &status));
        *request = file_request_create_completed(file, status_get_bytes(&status));
    } else {
        *request = file_request_start(file, flags & IO_WRITE, buffer, file_cursor);
    }
    return MPI_SUCCESS;
}

int file_begin_split(struct file *file, int flags, int64_t offset, const struct buffer *buffer)
{
    if (file->split)
        return fail(MPI_ERR_IO, "'%s' has an active split collective; call its _end function first",
                    file->path);
    TRY(file_start_access(file, flags, offset, buffer, &file->split));
    file->split_flags = flags;
    return MPI_SUCCESS;
}

int file_end_split(struct file *file, int flags, MPI_Status *status)
{
    struct request *request = file->split;
    if (!request || flags != file->split_flags)
        return fail(MPI_ERR_IO, "'%s' has no active split collective that this call ends",
                    file->path);
    file->split = nullptr;
    return request_finish(request, status);
}
