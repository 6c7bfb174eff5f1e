/* A file's size and its allocated disk space. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/io/file.h"
#include "libmini_mpi/io/file_request.h"

int mpi_file_get_size(struct file *fh, int64_t *size)
{
    file_require_descriptor(fh);
    struct stat status;
    struct file_guard guard = file_begin_access(fh, false);
    int error = fstat(fh->fd, &status) == 0 ? 0 : errno;
    file_end_access(guard);
    if (error)
        return file_report_error(error, "get the size of", fh->path);
    *size = status.st_size;
    return MPI_SUCCESS;
}

/* truncate_file and preallocate_file return 0 or an errno value. */

static int truncate_file(const struct file *file, int64_t size)
{
    return ftruncate(file->fd, size) == 0 ? 0 : errno;
}

static int preallocate_file(const struct file *file, int64_t size)
{
    return size > 0 ? posix_fallocate(file->fd, 0, size) : 0;
}

/* Collective. Rank 0 calls `set_size` once all ranks have completed their earlier accesses. */
static int resize_file(struct file *file, int64_t size,
                       int (*set_size)(const struct file *, int64_t))
{
    TRY(file_check_writable(file));
    TRY(file_check_seekable(file));
    TRY(file_agree_on_error(file->comm, file_drain_requests(file)));
    TRY(file_check_same_value(file->comm, size, "size"));
    if (size < 0)
        return fail(MPI_ERR_ARG, "size is %" PRId64 ", but must not be negative", size);
    file_require_descriptor(file);
    int error = 0;
    if (file->comm->rank == 0) {
        struct file_guard guard = file_begin_access(file, true);
        error = size > file->size_limit ? EFBIG : set_size(file, size);
        file_end_access(guard);
    }
    file->durability.modified = true;
    return file_agree_on_error(file->comm, error ? file_report_error(error, "resize", file->path)
                                                 : MPI_SUCCESS);
}

int mpi_file_set_size(struct file *fh, int64_t size)
{
    return resize_file(fh, size, truncate_file);
}

int mpi_file_preallocate(struct file *fh, int64_t size)
{
    return resize_file(fh, size, preallocate_file);
}
