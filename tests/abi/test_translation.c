/* Each kind of value that a foreign ABI translates. The tests hold for the standard ABI too. */
#include <limits.h>

#include "tests/support/ranks.h"

static void test_status_has_sentinels_and_keeps_unset_fields(void **)
{
    MPI_Status status = {.MPI_ERROR = 12345};
    int count, flag;
    MPI_Recv(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &status);
    assert_int_equal(status.MPI_SOURCE, MPI_PROC_NULL);
    assert_int_equal(status.MPI_TAG, MPI_ANY_TAG);
    assert_int_equal(status.MPI_ERROR, 12345);
    MPI_Get_count(&status, MPI_INT, &count);
    assert_int_equal(count, 0);

    status.MPI_SOURCE = 77;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &flag, &status);
    assert_false(flag);
    assert_int_equal(status.MPI_SOURCE, 77);
    MPI_Wait(&(MPI_Request){MPI_REQUEST_NULL}, &status);
    assert_int_equal(status.MPI_SOURCE, MPI_ANY_SOURCE);

    MPI_Count large_count;
    MPI_Status_set_elements_x(&status, MPI_BYTE, (5LL << 32) + 3);
    MPI_Status_set_cancelled(&status, true);
    MPI_Get_count_c(&status, MPI_BYTE, &large_count);
    assert_int_equal(large_count, (5LL << 32) + 3);
    MPI_Test_cancelled(&status, &flag);
    assert_true(flag);
}

static void test_long_arrays_report_errors_in_statuses(void **)
{
    enum { REQUEST_COUNT = 300, TRUNCATED_INDEX = 299 };
    MPI_Request requests[REQUEST_COUNT];
    MPI_Status statuses[REQUEST_COUNT];
    int received[REQUEST_COUNT];
    set_errors_return();
    for (int i = 0; i < REQUEST_COUNT; i++) {
        MPI_Irecv(&received[i], 1, MPI_INT, MPI_ANY_SOURCE, i, MPI_COMM_WORLD, &requests[i]);
        MPI_Send(INTS(i, i), i == TRUNCATED_INDEX ? 2 : 1, MPI_INT, 0, i, MPI_COMM_WORLD);
    }
    assert_fails(MPI_Waitall(REQUEST_COUNT, requests, statuses), MPI_ERR_IN_STATUS);
    for (int i = 0; i < REQUEST_COUNT; i++) {
        assert_true(requests[i] == MPI_REQUEST_NULL);
        assert_int_equal(statuses[i].MPI_TAG, i);
        assert_int_equal(statuses[i].MPI_ERROR,
                         i == TRUNCATED_INDEX ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    }
}

static void test_handles_convert_to_fortran_and_back(void **)
{
    assert_true(MPI_Comm_f2c(MPI_Comm_c2f(MPI_COMM_NULL)) == MPI_COMM_NULL);
    assert_true(MPI_Comm_f2c(MPI_Comm_c2f(MPI_COMM_SELF)) == MPI_COMM_SELF);
    assert_true(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);
    assert_true(MPI_Message_f2c(MPI_Message_c2f(MPI_MESSAGE_NULL)) == MPI_MESSAGE_NULL);
    assert_true(MPI_Op_f2c(MPI_Op_c2f(MPI_MAXLOC)) == MPI_MAXLOC);
    assert_true(MPI_Type_f2c(MPI_Type_c2f(MPI_DOUBLE_INT)) == MPI_DOUBLE_INT);
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    assert_int_equal(get_size(MPI_Comm_f2c(MPI_Comm_c2f(comm))), 1);
    MPI_Comm_free(&comm);

    MPI_Status status = {.MPI_SOURCE = 3, .MPI_TAG = 4, .MPI_ERROR = 5};
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    static_assert(sizeof fortran == sizeof status);
    MPI_Status_c2f(&status, fortran);
    assert_int_equal(fortran[MPI_F_SOURCE], 3);
    assert_int_equal(fortran[MPI_F_TAG], 4);
    assert_int_equal(fortran[MPI_F_ERROR], 5);
}

static MPI_Comm handled_comm;
static MPI_Session handled_session;
static MPI_File handled_file;
static int handled_code;

static void record_comm_error(MPI_Comm *comm, int *code, ...)
{
    handled_comm = *comm;
    handled_code = *code;
}

static void record_session_error(MPI_Session *session, int *code, ...)
{
    handled_session = *session;
    handled_code = *code;
}

static void record_file_error(MPI_File *file, int *code, ...)
{
    handled_file = *file;
    handled_code = *code;
}

static void test_error_handlers_receive_handles_and_codes(void **)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(record_comm_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    assert_fails(MPI_Bcast(nullptr, 0, MPI_INT, 9, MPI_COMM_SELF), MPI_ERR_ROOT);
    assert_true(handled_comm == MPI_COMM_SELF);
    assert_int_equal(handled_code, MPI_ERR_ROOT);
    for (int code = -5; code < 17000; code++) {
        MPI_Comm_call_errhandler(MPI_COMM_SELF, code);
        assert_int_equal(handled_code, code);
    }

    MPI_Group group = MPI_GROUP_NULL;
    assert_fails(MPI_Comm_create_from_group(group, "tag", MPI_INFO_NULL, handler, &(MPI_Comm){}),
                 MPI_ERR_GROUP);
    assert_true(handled_comm == MPI_COMM_NULL);
    MPI_Errhandler_free(&handler);

    MPI_Session_create_errhandler(record_session_error, &handler);
    assert_fails(MPI_Session_init(MPI_INFO_NULL, handler, nullptr), MPI_ERR_ARG);
    assert_true(handled_session == MPI_SESSION_NULL);
    MPI_Errhandler_free(&handler);

    MPI_File_create_errhandler(record_file_error, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_File_delete("no such directory/file", MPI_INFO_NULL);
    assert_true(handled_file == MPI_FILE_NULL);
    assert_int_equal(handled_code, MPI_ERR_NO_SUCH_FILE);
    MPI_Errhandler_free(&handler);
}

static int get_integer_attribute(int key)
{
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    assert_true(found);
    return *value;
}

static void test_added_error_codes_follow_lastcode(void **)
{
    int error_class, code, found_class;
    assert_int_equal(get_integer_attribute(MPI_LASTUSEDCODE), MPI_ERR_LASTCODE);
    MPI_Add_error_class(&error_class);
    MPI_Add_error_code(error_class, &code);
    assert_int_equal(error_class, MPI_ERR_LASTCODE + 1);
    assert_int_equal(get_integer_attribute(MPI_LASTUSEDCODE), error_class);
    MPI_Error_class(code, &found_class);
    assert_int_equal(found_class, error_class);
    assert_int_equal(get_integer_attribute(MPI_IO), MPI_ANY_SOURCE);
    assert_int_equal(get_integer_attribute(MPI_HOST), MPI_PROC_NULL);
}

static void test_strings_fit_their_limits(void **)
{
    char long_text[500], name[MPI_MAX_OBJECT_NAME + 1], text[MPI_MAX_ERROR_STRING + 1];
    memset(long_text, 'x', sizeof long_text - 1);
    long_text[sizeof long_text - 1] = '\0';
    name[MPI_MAX_OBJECT_NAME] = text[MPI_MAX_ERROR_STRING] = '!';
    int length, code;
    MPI_Comm_set_name(MPI_COMM_WORLD, long_text);
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    assert_int_equal(length, MPI_MAX_OBJECT_NAME - 1);
    assert_int_equal(strlen(name), length);
    MPI_Add_error_class(&code);
    MPI_Add_error_string(code, long_text);
    MPI_Error_string(code, text, &length);
    assert_int_equal(strlen(text), length);
    assert_true(name[MPI_MAX_OBJECT_NAME] == '!' && text[MPI_MAX_ERROR_STRING] == '!');
}

static void test_contents_return_constructor_constants(void **)
{
#ifdef MINI_MPI_FOREIGN_ABI
    enum { BLOCK_LENGTH = 19 }; /* MPI_DISTRIBUTE_DFLT_DARG in the standard ABI */
#else
    enum { BLOCK_LENGTH = 18 };
#endif
    const int expected[] = {2,
                            0,
                            2,
                            4,
                            20,
                            MPI_DISTRIBUTE_BLOCK,
                            MPI_DISTRIBUTE_CYCLIC,
                            MPI_DISTRIBUTE_DFLT_DARG,
                            BLOCK_LENGTH,
                            1,
                            2,
                            MPI_ORDER_FORTRAN};
    int integers[12], size, unused_count, combiner;
    MPI_Datatype type, element;
    MPI_Type_create_darray(2, 0, 2, &expected[3], &expected[5], &expected[7], &expected[9],
                           MPI_ORDER_FORTRAN, MPI_SHORT_INT, &type);
    MPI_Type_size(type, &size);
    assert_int_equal(size, 4 * BLOCK_LENGTH * 6);
    MPI_Type_get_envelope(type, &unused_count, &unused_count, &unused_count, &combiner);
    assert_int_equal(combiner, MPI_COMBINER_DARRAY);
    MPI_Type_get_contents(type, 12, 0, 1, integers, nullptr, &element);
    assert_memory_equal(integers, expected, sizeof expected);
    assert_true(element == MPI_SHORT_INT);
    MPI_Type_free(&type);
}

static void add_integers(void *in, void *inout, int *count, MPI_Datatype *type)
{
    for (int i = 0; *type == MPI_INT && i < *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void test_user_operation_receives_datatype_in_place(void **)
{
    MPI_Op op;
    int sum = get_world_rank() + 1;
    MPI_Op_create(add_integers, true, &op);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, MPI_COMM_WORLD);
    assert_int_equal(sum, 6);
    MPI_Op_free(&op);
    assert_true(op == MPI_OP_NULL);
}

static void test_window_constants_are_translated(void **)
{
    MPI_Win win;
    int *base, *flavor, *model, found;
    MPI_Win_allocate_shared(sizeof *base, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    MPI_Win_get_attr(win, MPI_WIN_MODEL, &model, &found);
    assert_int_equal(*flavor, MPI_WIN_FLAVOR_SHARED);
    assert_int_equal(*model, MPI_WIN_UNIFIED);
    MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, MPI_MODE_NOCHECK, win);
    MPI_Put(INTS(7), 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Put(INTS(8), 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win);
    MPI_Win_unlock(0, win);
    assert_int_equal(*base, 7);
    MPI_Win_free(&win);
}

static void test_removed_calls_build_datatypes(void **)
{
    MPI_Datatype vector, record;
    MPI_Aint extent, upper_bound;
    MPI_Type_hvector(2, 1, 12, MPI_INT, &vector);
    MPI_Type_extent(vector, &extent);
    assert_int_equal(extent, 16);
    MPI_Type_struct(2, INTS(1, 1), (MPI_Aint[]){4, 20}, (MPI_Datatype[]){vector, MPI_INT}, &record);
    MPI_Type_ub(record, &upper_bound);
    assert_int_equal(upper_bound, 24);
    MPI_Type_free(&vector);
    MPI_Type_free(&record);
}

#ifdef MINI_MPI_FOREIGN_ABI
static void assert_error_text_contains(int code, const char *expected)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    if (!strstr(text, expected))
        fail_msg("expected \"%s\" in \"%s\"", expected, text);
}

static void test_unsupported_extensions_fail_clearly(void **)
{
    set_errors_return();
    assert_false(MPIX_Query_cuda_support());
    int code = MPIX_Isend_enqueue(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &(MPI_Request){});
    assert_int_equal(code, MPI_ERR_UNSUPPORTED_OPERATION);
    assert_error_text_contains(code, "MPIX_Isend_enqueue");
    assert_error_text_contains(MPI_Type_size(MPI_UB, &(int){0}),
                               "datatype is MPI_UB, which mini_mpi does not support");
    assert_error_text_contains(MPI_Barrier((MPI_Comm)0x100), "comm is 0x100, which is not");
    assert_error_text_contains(MPI_Barrier((MPI_Comm)MPI_INT), "comm is MPI_INT, not a comm");
}

/* Generations of the lowest slots reach the values of MPICH's pair types, such as MPI_FLOAT_INT. */
static void test_dynamic_datatypes_never_equal_predefined_ones(void **)
{
    enum { GENERATION_COUNT = 220000, TYPE_COUNT = 8 };
    int relocated_count = 0;
    for (int generation = 0; generation < GENERATION_COUNT; generation++) {
        MPI_Datatype types[TYPE_COUNT];
        for (int i = 0; i < TYPE_COUNT; i++)
            MPI_Type_contiguous(3, MPI_CHAR, &types[i]);
        for (int i = 0; i < TYPE_COUNT; i++) {
            int size;
            MPI_Type_size(types[i], &size);
            if (size != 3)
                fail_msg("datatype %d of generation %d has size %d", i, generation, size);
            relocated_count += MPI_Type_c2f(types[i]) < INT_MIN + 5;
            MPI_Type_free(&types[i]);
        }
    }
    assert_int_equal(relocated_count > 0, strcmp(MINI_MPI_FOREIGN_ABI, "mpich") == 0);
}

static void test_half_precision_extension_is_a_distinct_datatype(void **)
{
#ifdef MPIX_C_FLOAT16
    MPI_Datatype half = MPIX_C_FLOAT16, duplicate, original;
#else
    MPI_Datatype half = MPIX_SHORT_FLOAT, duplicate, original;
#endif
    _Float16 sum = 1.5;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, half, MPI_SUM, MPI_COMM_WORLD);
    assert_true(sum == 3);
    MPI_Type_dup(half, &duplicate);
    MPI_Type_get_contents(duplicate, 0, 0, 1, nullptr, nullptr, &original);
    assert_true(original == half && original != MPI_REAL2);
    MPI_Type_free(&duplicate);
}

static void test_version_names_mini_mpi_and_abi(void **)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int version, subversion;
    MPI_Get_library_version(text, &(int){0});
    assert_memory_equal(text, "mini_mpi ", 9);
    bool is_mpich = strcmp(MINI_MPI_FOREIGN_ABI, "mpich") == 0;
    assert_non_null(strstr(text, is_mpich ? "MPICH" : "Open MPI v4.1 and v5.0"));
    MPI_Get_version(&version, &subversion);
    assert_int_equal(version, is_mpich ? 5 : 4);
    assert_int_equal(subversion, 0);
    MPI_Abi_get_version(&version, &subversion);
    assert_int_equal(version, -1);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_status_has_sentinels_and_keeps_unset_fields, 1),
        mini_mpi_unit_test(test_long_arrays_report_errors_in_statuses, 1),
        mini_mpi_unit_test(test_handles_convert_to_fortran_and_back, 1),
        mini_mpi_unit_test(test_error_handlers_receive_handles_and_codes, 1),
        mini_mpi_unit_test(test_added_error_codes_follow_lastcode, 1),
        mini_mpi_unit_test(test_strings_fit_their_limits, 1),
        mini_mpi_unit_test(test_contents_return_constructor_constants, 1),
        mini_mpi_unit_test(test_user_operation_receives_datatype_in_place, 3),
        mini_mpi_unit_test(test_window_constants_are_translated, 1),
        mini_mpi_unit_test(test_removed_calls_build_datatypes, 1),
#ifdef MINI_MPI_FOREIGN_ABI
        mini_mpi_unit_test(test_dynamic_datatypes_never_equal_predefined_ones, 1),
        mini_mpi_unit_test(test_unsupported_extensions_fail_clearly, 1),
        mini_mpi_unit_test(test_half_precision_extension_is_a_distinct_datatype, 2),
        mini_mpi_unit_test(test_version_names_mini_mpi_and_abi, 1),
#endif
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
