/* So many attributes on one object that a linear search for each would overrun the timeout. */
#include "mini_mpi_cmocka.h"

enum { KEY_COUNT = 300000 };

static int keys[KEY_COUNT];
static int deleted_count, previous_index;

static int record_deletion(MPI_Comm, int, void *value, void *)
{
    previous_index = (int)((int *)value - keys);
    deleted_count++;
    return MPI_SUCCESS;
}

static void test_many_attributes(void **)
{
    MPI_Comm comm, copy;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    for (int i = 0; i < KEY_COUNT; i++) {
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, record_deletion, &keys[i], nullptr);
        MPI_Comm_set_attr(comm, keys[i], &keys[i]);
    }
    MPI_Comm_dup(comm, &copy);
    for (int i = 0; i < KEY_COUNT; i += 2)
        MPI_Comm_delete_attr(comm, keys[i]);
    for (int i = 0; i < KEY_COUNT; i++) {
        int *value, found;
        MPI_Comm_get_attr(comm, keys[i], &value, &found);
        assert_int_equal(found, i % 2);
        MPI_Comm_get_attr(copy, keys[i], &value, &found);
        assert_true(found && value == &keys[i]);
        MPI_Comm_free_keyval(&keys[i]);
    }
    MPI_Comm_free(&comm);
    MPI_Comm_free(&copy);
    assert_int_equal(deleted_count, 2 * KEY_COUNT);
    assert_int_equal(previous_index, 0); /* newest first */
}

int main(void)
{
    const struct CMUnitTest tests[] = {mini_mpi_unit_test(test_many_attributes, 1)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
