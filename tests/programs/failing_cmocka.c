/* Tests that fail an assertion, crash or skip, followed by a test that passes. */
#include "mini_mpi_cmocka.h"

static int is_rank_2(void **state)
{
    (void)state;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank == 2;
}

static void test_assertion(void **state)
{
    assert_false(is_rank_2(state));
    MPI_Barrier(MPI_COMM_WORLD);
}

static void test_crash(void **state)
{
    if (is_rank_2(state))
        raise(SIGSEGV);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void test_skip(void **state)
{
    (void)state;
    skip();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_assertion, 2, 4), mini_mpi_unit_test(test_crash, 3),
        mini_mpi_unit_test(test_skip, 2), mini_mpi_unit_test(test_assertion, 2)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
