/* Validates a view's datatypes, and translates view positions to file offsets. */
#include "libmini_mpi/io/view.h"

#include <inttypes.h>
#include <string.h>

#include "libmini_mpi/core/error.h"
#include "libmini_mpi/datatype/contents.h"
#include "libmini_mpi/pack/external32.h"

static int check_view_type(const struct datatype *type, enum type_map_order order, bool writable,
                           const char *name)
{
    if (type->size > 0 && type->true_lb < 0)
        return fail(MPI_ERR_IO, "%s has a negative displacement, %" PRId64, name, type->true_lb);
    if (order == ORDER_DESCENDING || type->extent < 0)
        return fail(MPI_ERR_IO, "the displacements of %s must be nondecreasing", name);
    if (order == ORDER_OVERLAPPING && writable)
        return fail(MPI_ERR_IO, "%s has overlapping regions, but the file is open for writing",
                    name);
    return MPI_SUCCESS;
}

static const char *find_representation(const char *name)
{
    static const char *const known[] = {"native", "internal", "external32"};
    for (int i = 0; i < LENGTH(known); i++)
        if (strcasecmp(name, known[i]) == 0)
            return known[i];
    return nullptr;
}

int view_open(struct file_view *view, int64_t displacement, struct datatype *etype,
              struct datatype *filetype, const char *representation, bool writable)
{
    const char *canonical_name = find_representation(representation);
    if (!canonical_name)
        return fail(MPI_ERR_UNSUPPORTED_DATAREP,
                    "datarep is \"%s\", not \"native\", \"internal\" or \"external32\"",
                    representation);
    if (displacement < 0)
        return fail(MPI_ERR_ARG, "disp is %" PRId64 ", but must not be negative", displacement);
    if (etype->size == 0)
        return fail(MPI_ERR_TYPE, "etype has size 0");
    if (filetype->size % etype->size != 0)
        return fail(MPI_ERR_TYPE,
                    "filetype has size %" PRId64
                    ", which is not a multiple of the etype size %" PRId64,
                    filetype->size, etype->size);
    bool external = strcmp(canonical_name, "external32") == 0;
    struct datatype *physical_filetype = filetype;
    if (external)
        TRY(external32_get_file_type(filetype, &physical_filetype));
    enum type_map_order order = datatype_get_order(physical_filetype);
    TRY(check_view_type(etype, datatype_get_order(etype), writable, "etype"));
    TRY(check_view_type(physical_filetype, order, writable, "filetype"));
    *view = (struct file_view){
        .displacement = displacement,
        .etype = etype,
        .filetype = filetype,
        .representation = canonical_name,
        .is_external32 = external,
        .physical_filetype = physical_filetype,
        .etype_bytes = external ? etype->external_size : etype->size,
        .mean_run_bytes = datatype_get_mean_run_bytes(physical_filetype),
        .ascending_bytes = order != ORDER_ASCENDING ? 0
                           : physical_filetype->extent < physical_filetype->true_extent
                               ? physical_filetype->size
                               : INT64_MAX,
    };
    object_retain(&etype->object);
    object_retain(&filetype->object);
    return MPI_SUCCESS;
}

void view_close(struct file_view *view)
{
    object_release(&view->etype->object);
    object_release(&view->filetype->object);
}

int view_check_range(const struct file_view *view, int64_t offset, int64_t bytes)
{
    const struct datatype *physical_filetype = view->physical_filetype;
    if (offset < 0)
        return fail(MPI_ERR_ARG, "offset is %" PRId64 ", but must not be negative", offset);
    bool overflow = false;
    int64_t end = add_check_overflow(multiply_check_overflow(offset, view->etype_bytes, &overflow),
                                     bytes, &overflow);
    if (!physical_filetype->is_contiguous) {
        add_check_overflow(end, physical_filetype->size, &overflow);
        end = multiply_check_overflow(end / physical_filetype->size, physical_filetype->extent,
                                      &overflow);
    }
    add_check_overflow(add_check_overflow(end, view->displacement, &overflow),
                       datatype_get_data_end(physical_filetype, 1), &overflow);
    if (overflow)
        return fail(MPI_ERR_ARG, "offset %" PRId64 " exceeds the maximum file size", offset);
    return MPI_SUCCESS;
}

struct cursor view_make_cursor(const struct file_view *view, int64_t position, int64_t bytes)
{
    struct cursor cursor =
        cursor_make(&(struct buffer){(void *)view->displacement, 0, view->physical_filetype});
    cursor.position = position;
    cursor.end = position + bytes;
    return cursor;
}

int64_t view_get_file_offset(const struct file_view *view, int64_t position)
{
    struct cursor cursor = view_make_cursor(view, position, 1);
    struct iovec run;
    cursor_fill_iovecs(&cursor, 1, &run, 1);
    return (intptr_t)run.iov_base;
}

int64_t view_find_end(const struct file_view *view, int64_t file_size)
{
    const struct datatype *physical_filetype = view->physical_filetype;
    int64_t filetype_count =
        max(file_size - view->displacement, 0) / max(physical_filetype->extent, 1) + 1;
    bool overflow = false;
    int64_t low = 0,
            high = multiply_check_overflow(filetype_count, physical_filetype->size, &overflow);
    high = (overflow ? INT64_MAX - physical_filetype->size : high) / view->etype_bytes;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (view_get_file_offset(view, middle * view->etype_bytes) < file_size)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
