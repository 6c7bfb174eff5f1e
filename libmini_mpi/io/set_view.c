/* MPI_File_set_view, and the queries of a file's view. */
#include <string.h>

#include "libmini_mpi/coll/coll.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/io/file_request.h"
#include "libmini_mpi/pack/external32.h"

static int prepare_file_view(struct file *file, struct file_view *view, int64_t displacement,
                             struct datatype *etype, struct datatype *filetype,
                             const char *representation)
{
    TRY(file_drain_requests(file));
    if (displacement == MPI_DISPLACEMENT_CURRENT && (file->mode & MPI_MODE_SEQUENTIAL))
        TRY(mpi_file_get_byte_offset(file, atomic_load(&file->shared->pointer), &displacement));
    return view_open(view, displacement, etype, filetype, representation,
                     !(file->mode & MPI_MODE_RDONLY));
}

int mpi_file_set_view(struct file *fh, int64_t disp, struct datatype *etype,
                      struct datatype *filetype, const char *datarep, struct info *info)
{
    /* No rank moves the shared file pointer between this barrier and the one at the end. */
    TRY(coll_barrier(fh->comm, BLOCKING));
    struct file_view view = {};
    int error = prepare_file_view(fh, &view, disp, etype, filetype, datarep);
    error = file_agree_on_error(fh->comm, error ? error : file_apply_hints(fh, info));
    if (error) {
        if (view.etype)
            view_close(&view);
        return error;
    }
    view_close(&fh->view);
    fh->view = view;
    fh->pointer = 0;
    if (fh->comm->rank == 0)
        atomic_store(&fh->shared->pointer, 0);
    return coll_barrier(fh->comm, BLOCKING);
}

int mpi_file_get_view(struct file *fh, int64_t *disp, struct datatype **etype,
                      struct datatype **filetype, char *datarep)
{
    *disp = fh->view.displacement;
    memcpy(datarep, fh->view.representation, strlen(fh->view.representation) + 1);
    *etype = fh->view.etype;
    *filetype = fh->view.filetype;
    object_retain(OBJECT(*etype));
    object_retain(OBJECT(*filetype));
    return MPI_SUCCESS;
}

int mpi_file_get_type_extent(struct file *fh, struct datatype *datatype, int64_t *extent)
{
    if (fh->view.is_external32)
        TRY(external32_get_file_type(datatype, &datatype));
    *extent = datatype->extent;
    return MPI_SUCCESS;
}
