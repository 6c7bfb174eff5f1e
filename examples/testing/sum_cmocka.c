/* A cmocka test that runs on several ranks, with no launcher. */
#include <mini_mpi_cmocka.h>

static void test_allreduce_sum(void **state)
{
    (void)state;
    int rank, size, sum;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    assert_int_equal(sum, size * (size - 1) / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {mini_mpi_unit_test(test_allreduce_sum, 1, 2, 5)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
