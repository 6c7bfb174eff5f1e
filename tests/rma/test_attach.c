/* Dynamic windows with many regions. */
#include "tests/support/ranks.h"

static int regions[1 << 20][2]; /* only the first element of each is attached */

static MPI_Win create_window(MPI_Aint *base_on_rank_0)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Get_address(regions, base_on_rank_0);
    MPI_Bcast(base_on_rank_0, 1, MPI_AINT, 0, MPI_COMM_WORLD);
    return win;
}

static int put_index(MPI_Win win, MPI_Aint base, int index)
{
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    int error = MPI_Put(&index, 1, MPI_INT, 0, base + index * sizeof *regions, 1, MPI_INT, win);
    MPI_Win_unlock(0, win);
    return error;
}

/* Rounds alternately grow and shrink the set of attachments. The last rank checks it with puts. */
static void test_random_attachments_match_model(void **)
{
    enum { REGION_COUNT = 500, ROUND_COUNT = 8 };
    bool attached[REGION_COUNT] = {};
    unsigned seed = 1;
    MPI_Aint base;
    MPI_Win win = create_window(&base);
    for (int round = 0; round < ROUND_COUNT; round++) {
        for (int step = 0; step < 4 * REGION_COUNT; step++) {
            int index = rand_r(&seed) % REGION_COUNT;
            bool attaches = (rand_r(&seed) % 16 == 0) == round % 2;
            if (get_world_rank() == 0 && attaches)
                assert_int_equal(MPI_Win_attach(win, regions[index], sizeof(int)),
                                 attached[index] ? MPI_ERR_RMA_ATTACH : MPI_SUCCESS);
            else if (get_world_rank() == 0)
                assert_int_equal(MPI_Win_detach(win, regions[index]),
                                 attached[index] ? MPI_SUCCESS : MPI_ERR_BASE);
            attached[index] = attaches;
        }
        MPI_Barrier(MPI_COMM_WORLD);
        for (int i = 0; i < REGION_COUNT && get_world_rank() == get_size(MPI_COMM_WORLD) - 1; i++)
            assert_int_equal(put_index(win, base, i),
                             attached[i] ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_free(&win);
}

/* A sorted array or an unbalanced tree takes over 10^11 steps here, and times out. */
static void test_million_regions_in_address_order(void **)
{
    enum { REGION_COUNT = sizeof regions / sizeof *regions };
    MPI_Aint base;
    MPI_Win win = create_window(&base);
    for (int i = REGION_COUNT - 1; i >= 0; i--)
        assert_success(MPI_Win_attach(win, regions[i], sizeof(int)));
    for (int i = 0; i < REGION_COUNT; i++) {
        assert_success(put_index(win, base, i));
        assert_int_equal(regions[i][0], i);
        assert_success(MPI_Win_detach(win, regions[i]));
    }
    MPI_Win_free(&win);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_random_attachments_match_model, 1, 2),
        mini_mpi_unit_test(test_million_regions_in_address_order, 1),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
