/* Error handlers, fatal messages, and error classes, codes and strings. */
#include "tests/support/errors.h"

static struct {
    int call_count, code;
    MPI_Comm comm;
} last_error;

static void record_comm_error(MPI_Comm *comm, int *code, ...)
{
    last_error.call_count++;
    last_error.code = *code;
    last_error.comm = *comm;
}

static void install_recording_handler(MPI_Comm comm)
{
    MPI_Errhandler handler;
    assert_success(MPI_Comm_create_errhandler(record_comm_error, &handler));
    assert_success(MPI_Comm_set_errhandler(comm, handler));
    assert_success(MPI_Errhandler_free(&handler));
    assert_ptr_equal(handler, MPI_ERRHANDLER_NULL);
}

static void assert_handler_called(MPI_Comm comm, int code)
{
    assert_int_equal(last_error.call_count, 1);
    assert_ptr_equal(last_error.comm, comm);
    assert_int_equal(last_error.code, code);
    last_error.call_count = 0;
}

static void test_handlers_are_called_and_inherited(void **)
{
    MPI_Comm copy;
    install_recording_handler(MPI_COMM_WORLD);
    assert_success(MPI_Comm_dup(MPI_COMM_WORLD, &copy));
    assert_success(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL));
    assert_int_equal(MPI_Send(nullptr, 0, MPI_INT, 9, 0, copy), MPI_ERR_RANK);
    assert_handler_called(copy, MPI_ERR_RANK);
    assert_success(MPI_Comm_call_errhandler(copy, MPI_ERR_OTHER));
    assert_handler_called(copy, MPI_ERR_OTHER);

    MPI_Errhandler first, second;
    assert_success(MPI_Comm_get_errhandler(copy, &first));
    assert_success(MPI_Comm_get_errhandler(copy, &second));
    assert_ptr_equal(first, second);
    assert_success(MPI_Comm_free(&copy));
    assert_success(MPI_Errhandler_free(&first));
    assert_success(MPI_Errhandler_free(&second));
    assert_success(MPI_Comm_get_errhandler(MPI_COMM_SELF, &first));
    assert_ptr_equal(first, MPI_ERRORS_ARE_FATAL);
    assert_success(MPI_Errhandler_free(&first));
}

static void test_errors_without_an_object_use_default_handler(void **)
{
    int size;
    install_recording_handler(MPI_COMM_WORLD);
    assert_int_equal(MPI_Type_size(MPI_DATATYPE_NULL, &size), MPI_ERR_TYPE);
    assert_handler_called(MPI_COMM_WORLD, MPI_ERR_TYPE);
    install_recording_handler(MPI_COMM_SELF);
    assert_int_equal(MPI_Comm_size(MPI_COMM_NULL, &size), MPI_ERR_COMM);
    assert_handler_called(MPI_COMM_SELF, MPI_ERR_COMM);
    /* MPI_FILE_NULL has its own handler, MPI_ERRORS_RETURN. */
    assert_int_equal(MPI_File_get_amode(MPI_FILE_NULL, &size), MPI_ERR_FILE);
    assert_int_equal(last_error.call_count, 0);
}

static void test_request_error_uses_communicator_handler(void **)
{
    MPI_Comm copy;
    MPI_Request request;
    int data[2] = {}, received;
    assert_success(MPI_Comm_dup(MPI_COMM_WORLD, &copy));
    install_recording_handler(copy);
    assert_success(MPI_Irecv(&received, 1, MPI_INT, 0, 0, copy, &request));
    assert_success(MPI_Send(data, 2, MPI_INT, 0, 0, copy));
    assert_int_equal(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    assert_handler_called(copy, MPI_ERR_TRUNCATE);
    assert_success(MPI_Comm_free(&copy));
}

static void record_file_error(MPI_File *file, int *code, ...)
{
    assert_ptr_equal(*file, MPI_FILE_NULL);
    last_error.code = *code;
}

static void test_handler_is_restricted_to_its_object_kind(void **)
{
    set_errors_return();
    MPI_Errhandler handler;
    assert_success(MPI_File_create_errhandler(record_file_error, &handler));
    assert_int_equal(MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler), MPI_ERR_ERRHANDLER);
    assert_success(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    assert_success(MPI_Errhandler_free(&handler));
    assert_int_equal(MPI_File_sync(MPI_FILE_NULL), MPI_ERR_FILE);
    assert_int_equal(last_error.code, MPI_ERR_FILE);
}

enum error_case {
    BAD_RANK,
    WRONG_KIND,
    FREED,
    IN_ARRAY,
    UNSUPPORTED_CALL,
    AFTER_FINALIZE,
    ERROR_CASE_COUNT
};

static int trigger_error(void *argument)
{
    int rank, size;
    MPI_Datatype type;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank != 1)
        return 0;
    switch (*(enum error_case *)argument) {
    case BAD_RANK:
        return MPI_Send(&rank, 1, MPI_INT, 7, 0, MPI_COMM_WORLD);
    case WRONG_KIND:
        return MPI_Comm_size((MPI_Comm)MPI_INT, &size);
    case FREED:
        MPI_Type_dup(MPI_INT, &type);
        MPI_Type_free(&(MPI_Datatype){type});
        return MPI_Type_size(type, &size);
    case IN_ARRAY:
        return MPI_Type_indexed(2, (int[]){1, -4}, (int[]){0, 1}, MPI_INT, &type);
    case UNSUPPORTED_CALL:
        return MPI_Close_port("port");
    default:
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        MPI_Init(nullptr, nullptr);
        MPI_Finalize();
        return MPI_Type_size(MPI_INT, &size);
    }
}

static void test_fatal_messages_name_the_cause(void **)
{
    static const struct {
        int status;
        const char *message;
    } expected[ERROR_CASE_COUNT] = {
        {MPI_ERR_RANK, "rank 1: MPI_Send: dest is 7, but the ranks are 0 to 1 (MPI_ERR_RANK"},
        {MPI_ERR_COMM, "rank 1: MPI_Comm_size: comm is MPI_INT, not a communicator"},
        {MPI_ERR_TYPE, "which has been freed"},
        {MPI_ERR_COUNT, "MPI_Type_indexed: array_of_blocklengths[1] is -4"},
        {MPI_ERR_UNSUPPORTED_OPERATION, "MPI_Close_port: this call is not supported by mini_mpi"},
        {MPI_ERR_OTHER, "MPI_Type_size: called before MPI_Init or after MPI_Finalize"},
    };
    const struct mini_mpi_options options = {.capture = 1, .quiet = 1};
    for (enum error_case error_case = 0; error_case < ERROR_CASE_COUNT; error_case++) {
        struct mini_mpi_result result;
        int status = mini_mpi_run_with(2, trigger_error, &error_case, &options, &result);
        if (!strstr(result.report, expected[error_case].message))
            fail_msg("no '%s' in '%s'", expected[error_case].message, result.report);
        assert_int_equal(status, expected[error_case].status);
        assert_int_equal(result.ending, MINI_MPI_ABORTED);
        mini_mpi_result_free(&result);
    }
}

static void assert_error_code(int code, int error_class, const char *text)
{
    char string[MPI_MAX_ERROR_STRING];
    int found, length;
    assert_success(MPI_Error_class(code, &found));
    assert_int_equal(found, error_class);
    assert_success(MPI_Error_string(code, string, &length));
    assert_int_equal(length, strlen(string));
    if (text)
        assert_string_equal(string, text);
    else
        assert_memory_equal(string, "MPI_", 4);
}

/* Runs without MPI_Init, which MPI_Error_class and MPI_Error_string do not need. */
static void test_predefined_error_classes(void **)
{
    for (int error_class = MPI_SUCCESS; error_class <= MPI_ERR_ABI; error_class++)
        assert_error_code(error_class, error_class, nullptr);
    for (int error_class = MPI_T_ERR_CANNOT_INIT; error_class <= MPI_T_ERR_PVAR_NO_ATOMIC;
         error_class++)
        assert_error_code(error_class, error_class, nullptr);
    assert_error_code(MPI_ERR_TRUNCATE, MPI_ERR_TRUNCATE, "MPI_ERR_TRUNCATE: message truncated");
}

static int get_last_used_code(void)
{
    int *value, found;
    assert_success(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &value, &found));
    assert_true(found);
    return *value;
}

static void test_add_and_remove_classes_and_codes(void **)
{
    set_errors_return();
    int error_class, code, tag_code, unused;
    assert_success(MPI_Add_error_class(&error_class));
    assert_true(error_class > MPI_ERR_LASTCODE);
    assert_int_equal(get_last_used_code(), error_class);
    assert_success(MPI_Add_error_code(error_class, &code));
    assert_success(MPI_Add_error_code(MPI_ERR_TAG, &tag_code));
    assert_error_code(tag_code, MPI_ERR_TAG, "");
    assert_success(MPI_Add_error_string(code, "first"));
    assert_success(MPI_Add_error_string(code, "100%s"));
    assert_error_code(code, error_class, "100%s");

    assert_int_equal(MPI_Add_error_code(code, &unused), MPI_ERR_ARG);
    assert_int_equal(MPI_Add_error_string(MPI_ERR_TAG, "mine"), MPI_ERR_ARG);
    assert_int_equal(MPI_Remove_error_class(error_class), MPI_ERR_ARG);
    assert_int_equal(MPI_Remove_error_code(code), MPI_ERR_ARG);
    assert_success(MPI_Remove_error_string(code));
    assert_success(MPI_Remove_error_code(code));
    assert_success(MPI_Remove_error_class(error_class));
    assert_int_equal(MPI_Error_class(code, &unused), MPI_ERR_ARG);
    assert_int_equal(get_last_used_code(), MPI_ERR_LASTCODE);
    assert_error_code(tag_code, MPI_ERR_TAG, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_handlers_are_called_and_inherited, 2),
        mini_mpi_unit_test(test_errors_without_an_object_use_default_handler, 1),
        mini_mpi_unit_test(test_request_error_uses_communicator_handler, 1),
        mini_mpi_unit_test(test_handler_is_restricted_to_its_object_kind, 1),
        cmocka_unit_test(test_fatal_messages_name_the_cause),
        cmocka_unit_test(test_predefined_error_classes),
        mini_mpi_unit_test(test_add_and_remove_classes_and_codes, 1),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
