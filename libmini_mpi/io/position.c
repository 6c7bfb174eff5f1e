/* Seeking and querying a file's individual and shared file pointers. */
#include <inttypes.h>

#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/io/file.h"

int mpi_file_get_byte_offset(struct file *fh, int64_t offset, int64_t *disp)
{
    TRY(view_check_range(&fh->view, offset, 1));
    *disp = view_get_file_offset(&fh->view, offset * fh->view.etype_bytes);
    return MPI_SUCCESS;
}

static int seek_file_pointer(struct file *file, int64_t *pointer, int64_t offset, int whence)
{
    TRY(file_check_seekable(file));
    int64_t origin = 0, target;
    if (whence == MPI_SEEK_CUR) {
        origin = *pointer;
    } else if (whence == MPI_SEEK_END) {
        TRY(mpi_file_get_size(file, &origin));
        origin = view_find_end(&file->view, origin);
    } else if (whence != MPI_SEEK_SET) {
        return fail(MPI_ERR_ARG, "whence is %d, not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END",
                    whence);
    }
    if (ckd_add(&target, origin, offset) || target < 0)
        return fail(MPI_ERR_ARG, "offset %" PRId64 " from position %" PRId64 " is outside the view",
                    offset, origin);
    *pointer = target;
    return MPI_SUCCESS;
}

int mpi_file_seek(struct file *fh, int64_t offset, int whence)
{
    return seek_file_pointer(fh, &fh->pointer, offset, whence);
}

int mpi_file_get_position(struct file *fh, int64_t *offset)
{
    *offset = fh->pointer;
    return file_check_seekable(fh);
}

int mpi_file_seek_shared(struct file *fh, int64_t offset, int whence)
{
    TRY(file_check_same_value(fh->comm, offset, "offset"));
    TRY(file_check_same_value(fh->comm, whence, "whence"));
    int error = MPI_SUCCESS;
    if (fh->comm->rank == 0) {
        int64_t pointer = atomic_load(&fh->shared->pointer);
        error = seek_file_pointer(fh, &pointer, offset, whence);
        atomic_store(&fh->shared->pointer, pointer);
    }
    return file_agree_on_error(fh->comm, error);
}

int mpi_file_get_position_shared(struct file *fh, int64_t *offset)
{
    *offset = atomic_load(&fh->shared->pointer);
    return MPI_SUCCESS;
}
