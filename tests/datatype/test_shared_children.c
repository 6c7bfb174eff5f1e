/* Types whose tree has 2^50 paths. A call that walks every path makes its test time out. */
#include "tests/io/files.h"
#include "tests/support/diagnosis.h"

enum { LEVEL_COUNT = 50 };

/* Each level is a struct that has the level below twice, with a char between them. */
static MPI_Datatype create_doubling_type(int level_count)
{
    MPI_Datatype type;
    MPI_Type_dup(MPI_SHORT, &type);
    for (int level = 0; level < level_count; level++) {
        MPI_Aint lb, extent;
        MPI_Datatype child = type;
        MPI_Type_get_extent(child, &lb, &extent);
        MPI_Type_create_struct(3, INTS(1, 1, 1), (MPI_Aint[]){0, extent, extent + 2},
                               (MPI_Datatype[]){child, MPI_CHAR, child}, &type);
        MPI_Type_free(&child);
    }
    MPI_Type_commit(&type);
    return type;
}

/* The shallow type's type map is a prefix of the deep type's. */
enum { SHALLOW_LEVEL_COUNT = 2, SHALLOW_BYTES = 11, SHALLOW_ELEMENTS = 7 };
static const char SHALLOW_DATA[] = "aa1_bb2_cc3_dd";

static void test_views_of_deep_type(void **)
{
    MPI_Datatype deep = create_doubling_type(LEVEL_COUNT);
    for (int external = 0; external < 2; external++) {
        const char *datarep = external ? "external32" : "native";
        char buffer[sizeof SHALLOW_DATA] = "______________";
        MPI_File file = open_scratch_file();
        MPI_Status status;
        assert_ok(MPI_File_set_view(file, 0, deep, deep, datarep, MPI_INFO_NULL));
        assert_ok(MPI_File_set_view(file, 0, MPI_BYTE, deep, datarep, MPI_INFO_NULL));
        assert_ok(MPI_File_write(file, "aa1bb2cc3dd", SHALLOW_BYTES, MPI_BYTE, &status));
        assert_int_equal(get_file_size(file), strlen(SHALLOW_DATA));
        assert_ok(MPI_File_seek(file, -SHALLOW_BYTES, MPI_SEEK_END));
        assert_ok(MPI_File_read(file, buffer, 1, deep, &status));
        assert_string_equal(buffer, SHALLOW_DATA);
        assert_ok(MPI_File_close(&file));
    }
    MPI_Type_free(&deep);
}

static void test_counting_and_decoding_deep_type(void **)
{
    MPI_Datatype deep = create_doubling_type(LEVEL_COUNT), children[3];
    MPI_Count element_count, expected_count = (2LL << LEVEL_COUNT) - 2;
    MPI_Status status;
    assert_ok(MPI_Status_set_elements_x(&status, deep, expected_count));
    assert_ok(MPI_Get_elements_x(&status, deep, &element_count));
    assert_int_equal(element_count, expected_count);
    assert_ok(MPI_Pack_external_size_c("external32", 1, deep, &element_count));
    assert_int_equal(element_count, (3LL << LEVEL_COUNT) - 1);
    assert_ok(MPI_Type_get_contents(deep, 4, 3, 3, (int[4]){}, (MPI_Aint[3]){}, children));
    assert_true(children[1] == MPI_CHAR);
    MPI_Type_free(&children[0]);
    MPI_Type_free(&children[2]);
    MPI_Type_free(&deep);
}

static int receive_prefix(void *)
{
    MPI_Datatype shallow = create_doubling_type(SHALLOW_LEVEL_COUNT);
    MPI_Datatype deep = create_doubling_type(LEVEL_COUNT);
    char buffer[sizeof SHALLOW_DATA] = "______________";
    int element_count = SHALLOW_ELEMENTS;
    MPI_Status status;
    if (get_world_rank() == 0) {
        MPI_Send(SHALLOW_DATA, 1, shallow, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer, 1, deep, 0, 0, MPI_COMM_WORLD, &status);
        MPI_Get_elements(&status, deep, &element_count);
    }
    MPI_Type_free(&shallow);
    MPI_Type_free(&deep);
    return element_count != SHALLOW_ELEMENTS ||
           (get_world_rank() && strcmp(buffer, SHALLOW_DATA) != 0);
}

static void test_short_message_into_deep_type(void **)
{
    assert_job_passes(2, receive_prefix, nullptr, (struct mini_mpi_options){});
    assert_job_passes(2, receive_prefix, nullptr,
                      (struct mini_mpi_options){.check = 1, .timeout = 10});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_views_of_deep_type, 1),
        mini_mpi_unit_test(test_counting_and_decoding_deep_type, 1),
        cmocka_unit_test(test_short_message_into_deep_type),
    };
    return cmocka_run_group_tests(tests, enter_scratch_directory, leave_scratch_directory);
}
