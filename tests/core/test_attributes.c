/* Attributes, keyvals and object names. */
#include <limits.h>

#include "tests/support/errors.h"

/* Attribute values are letters. The delete callback appends the value to `deleted`. */
static char deleted[16];
static int callback_result;

static void *encode_letter(char value)
{
    return (void *)(intptr_t)value;
}

static int record_deletion(MPI_Comm comm, int key, void *value, void *)
{
    void *current;
    int found;
    assert_success(MPI_Comm_get_attr(comm, key, &current, &found));
    assert_ptr_equal(current, value);
    if (callback_result == MPI_SUCCESS)
        deleted[strlen(deleted)] = (char)(intptr_t)value;
    return callback_result;
}

static int copy_as_next_letter(MPI_Comm comm, int key, void *state, void *value, void *copy,
                               int *flag)
{
    (void)comm, (void)key;
    *(void **)copy = encode_letter((char)((intptr_t)value + 1));
    *flag = 1;
    return *(int *)state;
}

static int add_attribute(MPI_Comm comm, char value, MPI_Comm_copy_attr_function *copy, void *state)
{
    int key;
    assert_success(MPI_Comm_create_keyval(copy, record_deletion, &key, state));
    assert_success(MPI_Comm_set_attr(comm, key, encode_letter(value)));
    return key;
}

static MPI_Comm duplicate_comm(MPI_Comm comm)
{
    MPI_Comm copy;
    assert_success(MPI_Comm_dup(comm, &copy));
    return copy;
}

static void test_attributes_are_copied_and_deleted_newest_first(void **)
{
    MPI_Comm comm = duplicate_comm(MPI_COMM_WORLD);
    int keys[] = {add_attribute(comm, 'a', MPI_COMM_DUP_FN, nullptr),
                  add_attribute(comm, 'm', MPI_COMM_NULL_COPY_FN, nullptr),
                  add_attribute(comm, 'x', copy_as_next_letter, &callback_result)};
    for (int i = 0; i < 3; i++) {
        assert_success(MPI_Comm_free_keyval(&keys[i]));
        assert_int_equal(keys[i], MPI_KEYVAL_INVALID);
    }
    MPI_Comm copy = duplicate_comm(comm);
    assert_success(MPI_Comm_free(&copy));
    assert_string_equal(deleted, "ya");
    assert_success(MPI_Comm_free(&comm));
    assert_string_equal(deleted, "yaxma");
}

static void test_replace_and_delete_attribute(void **)
{
    void *value;
    int found, key = add_attribute(MPI_COMM_WORLD, 'a', MPI_COMM_NULL_COPY_FN, nullptr);
    assert_success(MPI_Attr_put(MPI_COMM_WORLD, key, nullptr));
    assert_string_equal(deleted, "a");
    assert_success(MPI_Attr_get(MPI_COMM_WORLD, key, &value, &found));
    assert_true(found && !value);
    assert_success(MPI_Attr_delete(MPI_COMM_WORLD, key));
    assert_success(MPI_Attr_get(MPI_COMM_WORLD, key, &value, &found));
    assert_false(found);
    assert_success(MPI_Keyval_free(&key));
}

static void test_callback_errors_are_returned(void **)
{
    set_errors_return();
    MPI_Comm comm = duplicate_comm(MPI_COMM_WORLD), copy;
    int copy_error = MPI_ERR_OTHER, key = add_attribute(comm, 'a', MPI_COMM_DUP_FN, nullptr);
    add_attribute(comm, 'b', copy_as_next_letter, &copy_error);
    assert_int_equal(MPI_Comm_dup(comm, &copy), MPI_ERR_OTHER);
    assert_ptr_equal(copy, MPI_COMM_NULL);
    assert_string_equal(deleted, "a");

    callback_result = MPI_ERR_INTERN;
    assert_int_equal(MPI_Comm_delete_attr(comm, key), MPI_ERR_INTERN);
    assert_int_equal(MPI_Comm_free(&comm), MPI_ERR_INTERN);
    callback_result = MPI_SUCCESS;
    assert_success(MPI_Comm_free(&comm));
    assert_string_equal(deleted, "aba");
}

static int free_own_keyval(MPI_Datatype type, int key, void *value, void *call_count)
{
    (void)type, (void)value;
    ++*(int *)call_count;
    return MPI_Type_free_keyval(&key);
}

static void test_datatype_attributes_and_invalid_keys(void **)
{
    set_errors_return();
    MPI_Datatype type, copy;
    int key, call_count = 0;
    assert_success(MPI_Type_create_keyval(MPI_TYPE_DUP_FN, free_own_keyval, &key, &call_count));
    assert_int_equal(MPI_Comm_set_attr(MPI_COMM_WORLD, key, nullptr), MPI_ERR_KEYVAL);
    assert_int_equal(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, nullptr), MPI_ERR_KEYVAL);
    assert_int_equal(MPI_Type_set_attr(MPI_INT, MPI_KEYVAL_INVALID, nullptr), MPI_ERR_KEYVAL);
    assert_success(MPI_Type_contiguous(2, MPI_INT, &type));
    assert_success(MPI_Type_set_attr(type, key, nullptr));
    assert_success(MPI_Type_dup(type, &copy));
    assert_success(MPI_Type_free(&type));
    assert_success(MPI_Type_free(&copy));
    assert_int_equal(call_count, 2);
    assert_int_equal(MPI_Type_set_attr(MPI_INT, key, nullptr), MPI_ERR_KEYVAL);
}

static void test_predefined_attributes(void **)
{
    static const int expected[][2] = {{MPI_TAG_UB, INT_MAX},     {MPI_IO, MPI_ANY_SOURCE},
                                      {MPI_HOST, MPI_PROC_NULL}, {MPI_WTIME_IS_GLOBAL, 1},
                                      {MPI_UNIVERSE_SIZE, 3},    {MPI_APPNUM, 0}};
    for (size_t i = 0; i < sizeof expected / sizeof expected[0]; i++) {
        int *value, found;
        assert_success(MPI_Comm_get_attr(MPI_COMM_WORLD, expected[i][0], &value, &found));
        assert_true(found);
        assert_int_equal(*value, expected[i][1]);
    }
}

static void assert_comm_name(MPI_Comm comm, const char *expected)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    assert_success(MPI_Comm_get_name(comm, name, &length));
    assert_string_equal(name, expected);
    assert_int_equal(length, strlen(expected));
}

static void test_object_names(void **)
{
    char name[2 * MPI_MAX_OBJECT_NAME] = "";
    int length;
    MPI_Comm copy = duplicate_comm(MPI_COMM_WORLD);
    assert_comm_name(MPI_COMM_WORLD, "MPI_COMM_WORLD");
    assert_comm_name(MPI_COMM_NULL, "MPI_COMM_NULL");
    assert_comm_name(copy, "");
    assert_success(MPI_Comm_set_name(MPI_COMM_WORLD, " the world  "));
    assert_comm_name(MPI_COMM_WORLD, " the world");
    memset(name, 'x', sizeof name - 1);
    assert_success(MPI_Comm_set_name(copy, name));
    assert_comm_name(copy, name + MPI_MAX_OBJECT_NAME);
    assert_success(MPI_Comm_free(&copy));

    assert_success(MPI_Type_get_name(MPI_DOUBLE_INT, name, &length));
    assert_string_equal(name, "MPI_DOUBLE_INT");
    assert_success(MPI_Type_set_name(MPI_INT, "whole"));
    assert_success(MPI_Type_get_name(MPI_INT, name, &length));
    assert_string_equal(name, "whole");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_attributes_are_copied_and_deleted_newest_first, 2),
        mini_mpi_unit_test(test_replace_and_delete_attribute, 1),
        mini_mpi_unit_test(test_callback_errors_are_returned, 2),
        mini_mpi_unit_test(test_datatype_attributes_and_invalid_keys, 1),
        mini_mpi_unit_test(test_predefined_attributes, 3),
        mini_mpi_unit_test(test_object_names, 1),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
