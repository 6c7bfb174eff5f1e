/* A view presents some of a file's bytes as one stream. A position is an offset in that stream. */
#pragma once

#include "libmini_mpi/pack/cursor.h"

struct file_view {
    int64_t displacement;
    struct datatype *etype, *filetype; /* as passed to MPI_File_set_view */
    const char *representation;
    bool is_external32;
    struct datatype *physical_filetype; /* `filetype` with the sizes of `representation` */
    int64_t etype_bytes;                /* the size of `etype` in the file */
    int64_t mean_run_bytes;             /* mean length of a contiguous run in the file */
    /* File offsets ascend within each aligned range of this many positions. May be 0. */
    int64_t ascending_bytes;
};

/* A view holds references to `etype` and `filetype`, which view_close releases. */
int view_open(struct file_view *view, int64_t displacement, struct datatype *etype,
              struct datatype *filetype, const char *representation, bool writable);
void view_close(struct file_view *view);

/* Fails if `offset`, in etypes, is negative or if the `bytes` from there overflow a file offset. */
int view_check_range(const struct file_view *view, int64_t offset, int64_t bytes);

/* Returns a cursor over `bytes` from `position`, whose addresses are file offsets. */
struct cursor view_make_cursor(const struct file_view *view, int64_t position, int64_t bytes);

int64_t view_get_file_offset(const struct file_view *view, int64_t position);

/* Returns the offset, in etypes, of the first etype that starts at or beyond `get_file_size`. */
int64_t view_find_end(const struct file_view *view, int64_t file_size);
