/* MPI-IO: opening, file pointers, views and errors. test_file_transfer.c covers data transfer. */
#include <dirent.h>
#include <sys/stat.h>

#include "tests/io/files.h"

static void assert_open_fails(const char *name, int mode, int error_class)
{
    MPI_File file;
    assert_fails(MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file), error_class);
    assert_true(file == MPI_FILE_NULL);
}

static MPI_Offset get_position(MPI_File file)
{
    MPI_Offset position;
    assert_ok(MPI_File_get_position(file, &position));
    return position;
}

static MPI_Offset get_shared_position(MPI_File file)
{
    MPI_Offset position;
    assert_ok(MPI_File_get_position_shared(file, &position));
    MPI_Barrier(MPI_COMM_WORLD);
    return position;
}

static void test_open_error_classes(void **)
{
    const int create = MPI_MODE_CREATE | MPI_MODE_WRONLY;
    assert_open_fails("missing", MPI_MODE_RDONLY, MPI_ERR_NO_SUCH_FILE);
    assert_open_fails("no/such/directory", create, MPI_ERR_NO_SUCH_FILE);
    assert_open_fails(".", MPI_MODE_RDONLY, MPI_ERR_BAD_FILE);
    assert_open_fails("x", MPI_MODE_CREATE, MPI_ERR_AMODE);
    assert_open_fails("x", MPI_MODE_CREATE | MPI_MODE_RDONLY, MPI_ERR_AMODE);
    assert_open_fails("x", MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL, MPI_ERR_AMODE);
    assert_open_fails("x", get_world_rank() ? MPI_MODE_RDWR : create, MPI_ERR_NOT_SAME);
    assert_int_not_equal(access("x", F_OK), 0);

    MPI_File file = open_file("ufs:x", create | MPI_MODE_EXCL);
    assert_ok(MPI_File_close(&file));
    assert_open_fails("x", create | MPI_MODE_EXCL, MPI_ERR_FILE_EXISTS);
    assert_open_fails(get_world_rank() == 1 ? "missing" : "x", MPI_MODE_RDONLY,
                      MPI_ERR_NO_SUCH_FILE);
    if (get_world_rank() == 0) {
        assert_ok(MPI_File_delete("x", MPI_INFO_NULL));
        assert_fails(MPI_File_delete("x", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    }
}

static void clear_error_code(MPI_File *file, int *code, ...)
{
    assert_true(*file == MPI_FILE_NULL);
    *code = MPI_SUCCESS;
}

static void test_error_handler_sets_return_code(void **)
{
    MPI_Errhandler handler;
    MPI_File_create_errhandler(clear_error_code, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    assert_open_fails("missing", MPI_MODE_RDONLY, MPI_SUCCESS);
}

static void test_amode_restricts_access(void **)
{
    int value = 7;
    MPI_File file = open_file("x", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    assert_ok(MPI_File_write_all(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    assert_fails(MPI_File_read(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ACCESS);
    assert_fails(
        MPI_File_write_at_all(file, get_world_rank() - 1, &value, 0, MPI_INT, MPI_STATUS_IGNORE),
        get_world_rank() ? MPI_SUCCESS : MPI_ERR_ARG);
    assert_fails(MPI_File_write_at(file, INT64_MAX, &value, 1, MPI_INT, MPI_STATUS_IGNORE),
                 MPI_ERR_ARG);
    assert_ok(MPI_File_close(&file));

    file = open_file("x", MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND);
    assert_fails(MPI_File_write(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE),
                 MPI_ERR_UNSUPPORTED_OPERATION);
    assert_ok(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native",
                                MPI_INFO_NULL));
    assert_ok(MPI_File_write_ordered(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    assert_ok(MPI_File_close(&file));

    file = open_file("x", MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE);
    assert_int_equal(get_position(file), 4 + 4 * get_world_size());
    assert_int_equal(get_shared_position(file), 4 + 4 * get_world_size());
    assert_fails(MPI_File_write(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
    assert_fails(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY);
    assert_ok(MPI_File_close(&file));
    assert_int_not_equal(access("x", F_OK), 0);
}

static void test_delete_on_close_after_chdir(void **)
{
    assert_int_equal(mkdir("inner", 0700), 0);
    MPI_File file = open_scratch_file();
    assert_int_equal(chdir("inner"), 0);
    assert_ok(MPI_File_close(&file));
    assert_int_equal(chdir(".."), 0);
    assert_int_equal(rmdir("inner"), 0);
    assert_int_not_equal(access("scratch", F_OK), 0);
}

static void test_file_property_queries(void **)
{
    MPI_Info info = create_info("file_perm", "0400");
    MPI_File file;
    assert_ok(MPI_File_open(MPI_COMM_WORLD, "scratch", SCRATCH_MODE, info, &file));
    MPI_Info_free(&info);
    struct stat file_status;
    assert_int_equal(stat("scratch", &file_status), 0);
    assert_int_equal(file_status.st_mode & 0777, 0400);

    assert_ok(MPI_File_get_info(file, &info));
    assert_info_has(info, "filename", "scratch");
    int value;
    MPI_File_get_amode(file, &value);
    assert_int_equal(value, SCRATCH_MODE);
    MPI_Group group;
    MPI_File_get_group(file, &group);
    MPI_Group_size(group, &value);
    assert_int_equal(value, 1);
    MPI_Group_free(&group);
    assert_ok(MPI_File_close(&file));
}

static void test_set_size_and_preallocate(void **)
{
    MPI_File file = open_scratch_file();
    char text[] = "abcdef";
    assert_ok(MPI_File_write_all(file, text, 6, MPI_CHAR, MPI_STATUS_IGNORE));
    assert_ok(MPI_File_set_size(file, 3));
    assert_ok(MPI_File_preallocate(file, 2));
    assert_int_equal(get_file_size(file), 3);
    assert_ok(MPI_File_preallocate(file, 5));
    assert_ok(MPI_File_sync(file));
    assert_fails(MPI_File_set_size(file, -1), MPI_ERR_ARG);
    assert_fails(MPI_File_set_size(file, get_world_rank()), MPI_ERR_NOT_SAME);
    assert_ok(MPI_File_read_at(file, 0, text, 6, MPI_CHAR, MPI_STATUS_IGNORE));
    assert_memory_equal(text, "abc\0\0f", 6);
    assert_ok(MPI_File_close(&file));
}

static void test_file_pointer_counts_etypes(void **)
{
    MPI_File file = open_scratch_file();
    /* The view holds the ints at bytes 10, 14, 30, 34, 50... */
    MPI_Datatype resized_type = create_resized_type(2, MPI_INT, 20), etype, filetype;
    assert_ok(MPI_File_set_view(file, 10, MPI_INT, resized_type, "native", MPI_INFO_NULL));
    MPI_Type_free(&resized_type);
    int values[5] = {1, 2, 3};
    assert_ok(MPI_File_write(file, values, 3, MPI_INT, MPI_STATUS_IGNORE));
    assert_int_equal(get_file_size(file), 34);
    assert_fails(MPI_File_write(file, values, 3, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_TYPE);
    assert_int_equal(get_position(file), 3);
    MPI_Offset offset;
    MPI_File_get_byte_offset(file, 4, &offset);
    assert_int_equal(offset, 50);

    assert_ok(MPI_File_seek(file, -2, MPI_SEEK_END));
    assert_fails(MPI_File_seek(file, -2, MPI_SEEK_CUR), MPI_ERR_ARG);
    MPI_Status status;
    assert_ok(MPI_File_read(file, values, 5, MPI_INT, &status));
    assert_int_equal(get_status_count(&status, MPI_INT), 2);
    assert_memory_equal(values, ((int[]){2, 3, 3, 0, 0}), sizeof values);
    assert_int_equal(get_position(file), 3);

    char representation[MPI_MAX_DATAREP_STRING];
    assert_ok(MPI_File_get_view(file, &offset, &etype, &filetype, representation));
    assert_true(offset == 10 && etype == MPI_INT);
    assert_string_equal(representation, "native");
    MPI_Aint extent;
    MPI_File_get_type_extent(file, filetype, &extent);
    assert_int_equal(extent, 20);
    assert_ok(MPI_Type_free(&filetype));
    assert_ok(MPI_File_close(&file));
}

static int set_indexed_view(MPI_File file, int first, int second)
{
    MPI_Datatype type;
    MPI_Type_create_indexed_block(2, 2, (int[]){first, second}, MPI_INT, &type);
    MPI_Type_commit(&type);
    int error = MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL);
    MPI_Type_free(&type);
    return error;
}

static void test_invalid_view_fails_on_all_ranks(void **)
{
    MPI_File file = open_scratch_file(), reader = open_file("scratch", MPI_MODE_RDONLY);
    assert_fails(set_indexed_view(file, -1, 4), MPI_ERR_IO);
    assert_fails(set_indexed_view(file, get_world_rank() ? 9 : 0, 4), MPI_ERR_IO);
    assert_fails(set_indexed_view(file, 0, 1), MPI_ERR_IO);
    assert_fails(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "ebcdic", MPI_INFO_NULL),
                 MPI_ERR_UNSUPPORTED_DATAREP);
    assert_fails(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL),
                 MPI_ERR_TYPE);
    int values[4] = {1, 2, 3, 4};
    assert_ok(MPI_File_write_all(file, values, 4, MPI_INT, MPI_STATUS_IGNORE));

    assert_ok(set_indexed_view(reader, 0, 1));
    assert_ok(MPI_File_read(reader, values, 4, MPI_INT, MPI_STATUS_IGNORE));
    assert_memory_equal(values, ((int[]){1, 2, 2, 3}), sizeof values);
    assert_ok(MPI_File_close(&reader));
    assert_ok(MPI_File_close(&file));
}

static int count_directory_entries(void)
{
    DIR *directory = opendir(".");
    int count = -2;
    while (directory && readdir(directory))
        count++;
    if (directory)
        closedir(directory);
    return count;
}

static void test_shared_pointer_assigns_distinct_offsets(void **)
{
    enum { RECORD_COUNT = 200, MAX_RANKS = 5 };
    int rank = get_world_rank(), world_size = get_world_size();
    MPI_File file = open_scratch_file();
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (int i = 0; i < RECORD_COUNT; i++)
        assert_ok(MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    /* Rank r writes r more records, in rank order. */
    int values[MAX_RANKS] = {rank, rank, rank, rank, rank}, seen[MAX_RANKS] = {};
    assert_ok(MPI_File_write_ordered(file, values, rank, MPI_INT, MPI_STATUS_IGNORE));
    assert_int_equal(get_shared_position(file),
                     RECORD_COUNT * world_size + world_size * (world_size - 1) / 2);
    assert_int_equal(count_directory_entries(), 1);

    for (int i = 0; i < RECORD_COUNT * world_size; i++) {
        assert_ok(MPI_File_read(file, values, 1, MPI_INT, MPI_STATUS_IGNORE));
        seen[values[0]]++;
    }
    for (int other = 0; other < world_size; other++)
        assert_int_equal(seen[other], RECORD_COUNT);
    assert_ok(MPI_File_seek_shared(file, -world_size * (world_size - 1) / 2, MPI_SEEK_END));
    MPI_Status status;
    assert_ok(MPI_File_read_ordered_begin(file, seen, rank, MPI_INT));
    assert_fails(MPI_File_read_all_begin(file, values, 1, MPI_INT), MPI_ERR_IO);
    assert_fails(MPI_File_read_all_end(file, seen, &status), MPI_ERR_IO);
    assert_ok(MPI_File_read_ordered_end(file, seen, &status));
    assert_int_equal(get_status_count(&status, MPI_INT), rank);
    for (int i = 0; i < rank; i++)
        assert_int_equal(seen[i], rank);
    assert_ok(MPI_File_close(&file));
}

static void test_atomic_accesses_do_not_interleave(void **)
{
    enum { COUNT = 6, ROUND_COUNT = 300 };
    MPI_File file = open_scratch_file();
    MPI_Datatype filetype = create_resized_type(1, MPI_INT, 9000);
    MPI_File_set_view(file, 0, MPI_INT, filetype, "native", MPI_INFO_NULL);
    MPI_Type_free(&filetype);
    assert_ok(MPI_File_set_atomicity(file, 1));
    for (int round = 0; round < ROUND_COUNT; round++) {
        int values[COUNT];
        for (int i = 0; i < COUNT; i++)
            values[i] = round * get_world_size() + get_world_rank();
        assert_ok(MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        assert_ok(MPI_File_read_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        assert_memory_equal(values, values + 1, sizeof values - sizeof *values);
    }
    assert_ok(MPI_File_close(&file));
}

static void test_external32_is_big_endian_and_unpadded(void **)
{
    MPI_File file = open_scratch_file();
    MPI_Datatype filetype;
    MPI_Type_vector(2, 1, 2, MPI_LONG, &filetype);
    MPI_Type_commit(&filetype);
    assert_ok(MPI_File_set_view(file, 0, MPI_LONG, filetype, "external32", MPI_INFO_NULL));
    MPI_Aint extent;
    MPI_File_get_type_extent(file, filetype, &extent);
    assert_int_equal(extent, 12);
    MPI_Type_free(&filetype);

    long values[3] = {0x01020304, -2, 1L << 40};
    MPI_Status status;
    assert_fails(MPI_File_write(file, values, 3, MPI_LONG, &status), MPI_ERR_CONVERSION);
    assert_ok(MPI_File_write(file, values, 2, MPI_LONG, &status));
    assert_ok(MPI_File_read_at(file, 1, values, 3, MPI_LONG, &status));
    assert_true(get_status_count(&status, MPI_LONG) == 1 && values[0] == -2);
    char bytes[12];
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "internal", MPI_INFO_NULL);
    assert_ok(MPI_File_read(file, bytes, 12, MPI_BYTE, &status));
    assert_memory_equal(bytes, "\1\2\3\4\0\0\0\0\xff\xff\xff\xfe", 12);
    assert_ok(MPI_File_close(&file));
}

/* One element that is larger than the bounce buffer, whose end splits a value. */
static void test_external32_converts_in_chunks(void **)
{
    enum { COUNT = 250000 };
    struct pair {
        double value;
        int index;
    } *pairs = calloc(COUNT, sizeof *pairs);
    for (int i = 0; i < COUNT; i++)
        pairs[i] = (struct pair){i + 0.5, -i};
    MPI_Datatype array_type = create_resized_type(COUNT, MPI_DOUBLE_INT, 0);
    MPI_File file = open_scratch_file();
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    assert_ok(MPI_File_write(file, pairs, 1, array_type, MPI_STATUS_IGNORE));
    assert_int_equal(get_file_size(file), 12 * COUNT);
    memset(pairs, 0, COUNT * sizeof *pairs);
    assert_ok(MPI_File_read_at(file, 0, pairs, COUNT, MPI_DOUBLE_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < COUNT; i++)
        assert_true(pairs[i].value == i + 0.5 && pairs[i].index == -i);
    assert_ok(MPI_File_close(&file));
    MPI_Type_free(&array_type);
    free(pairs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_open_error_classes, 3),
        mini_mpi_unit_test(test_error_handler_sets_return_code, 1),
        mini_mpi_unit_test(test_amode_restricts_access, 1, 3),
        mini_mpi_unit_test(test_delete_on_close_after_chdir, 1),
        mini_mpi_unit_test(test_file_property_queries, 1),
        mini_mpi_unit_test(test_set_size_and_preallocate, 2),
        mini_mpi_unit_test(test_file_pointer_counts_etypes, 1),
        mini_mpi_unit_test(test_invalid_view_fails_on_all_ranks, 2),
        mini_mpi_unit_test(test_shared_pointer_assigns_distinct_offsets, 1, 2, 5),
        mini_mpi_unit_test(test_atomic_accesses_do_not_interleave, 3),
        mini_mpi_unit_test(test_external32_is_big_endian_and_unpadded, 1),
        mini_mpi_unit_test(test_external32_converts_in_chunks, 1),
    };
    return cmocka_run_group_tests(tests, enter_scratch_directory, leave_scratch_directory);
}
