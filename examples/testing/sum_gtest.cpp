// GoogleTest tests that run on several ranks, with no launcher.
#include <gtest/gtest.h>
#include <mini_mpi.h>
#include <mpi.h>

// Each rank prints its own failures, with file and line. A nonzero status fails the test.
static int run_on_ranks(int rank_count, void (*body)())
{
    auto rank_main = [](void *argument) {
        (*static_cast<void (**)()>(argument))();
        return testing::Test::HasFailure() ? 1 : 0;
    };
    return mini_mpi_run(rank_count, rank_main, &body);
}

static void check_allreduce_sum()
{
    int rank, size, sum;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_EQ(sum, size * (size - 1) / 2) << "on rank " << rank;
}

TEST(Allreduce, SumsRanks)
{
    for (int rank_count : {1, 2, 5})
        ASSERT_EQ(run_on_ranks(rank_count, check_allreduce_sum), 0)
            << "on " << rank_count << " ranks";
}
