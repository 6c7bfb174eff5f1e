/* Helpers for the MPI-IO tests, which run in a temporary directory. */
#pragma once

#include <unistd.h>

#include "tests/support/ranks.h"

#define assert_ok(call) assert_int_equal(call, MPI_SUCCESS)

enum { SCRATCH_MODE = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE };

static char scratch_directory[] = "/tmp/mini_mpi_files.XXXXXX";

static inline int enter_scratch_directory(void **)
{
    return !mkdtemp(scratch_directory) || chdir(scratch_directory) != 0;
}

static inline int leave_scratch_directory(void **)
{
    return rmdir(scratch_directory);
}

static inline int get_world_size(void)
{
    return get_size(MPI_COMM_WORLD);
}

static inline MPI_File open_file(const char *name, int mode)
{
    MPI_File file;
    assert_ok(MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file));
    return file;
}

static inline MPI_File open_scratch_file(void)
{
    return open_file("scratch", SCRATCH_MODE);
}

static inline MPI_Offset get_file_size(MPI_File file)
{
    MPI_Offset size;
    assert_ok(MPI_File_get_size(file, &size));
    return size;
}

static inline int get_status_count(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

/* Returns a committed type of `count` contiguous `type`, resized to `extent` bytes. */
static inline MPI_Datatype create_resized_type(int count, MPI_Datatype type, MPI_Aint extent)
{
    MPI_Datatype run, resized;
    MPI_Type_contiguous(count, type, &run);
    MPI_Type_create_resized(run, 0, extent, &resized);
    MPI_Type_commit(&resized);
    MPI_Type_free(&run);
    return resized;
}
