/* The limits of docs/limits.md that no other test covers, and reductions of extreme values. */
#include <limits.h>
#include <malloc.h>
#include <math.h>

#include "tests/support/ranks.h"

#define WORLD MPI_COMM_WORLD

static void test_tags_up_to_int_max(void **)
{
    int *limit, found;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &limit, &found);
    assert_int_equal(*limit, INT_MAX);
    int tags[] = {INT_MAX, INT_MAX / 2, 65535, 0}, tag;
    for (int i = 0; i < 4; i++)
        MPI_Send(&tags[i], 1, MPI_INT, 0, tags[i], WORLD);
    for (int i = 3; i >= 0; i--) {
        MPI_Status status;
        MPI_Recv(&tag, 1, MPI_INT, 0, tags[i], WORLD, &status);
        assert_true(tag == tags[i] && status.MPI_TAG == tag);
    }
    set_errors_return();
    assert_fails(MPI_Send(&tag, 1, MPI_INT, 0, INT_MIN, WORLD), MPI_ERR_TAG);
}

static void test_million_live_handles(void **)
{
    enum { HANDLES = 1000000 };
    static MPI_Info infos[HANDLES];
    for (int i = 0; i < HANDLES; i++)
        MPI_Info_create(&infos[i]);
    for (int i = 0; i < HANDLES; i++)
        assert_int_equal(MPI_Info_free(&infos[i]), MPI_SUCCESS);
}

static size_t get_allocated_bytes(void)
{
    struct mallinfo2 usage = mallinfo2();
    return usage.uordblks + usage.hblkhd;
}

static void test_short_reduction_memory_per_communicator(void **)
{
    enum { COMMS = 100 };
    MPI_Comm comms[COMMS];
    size_t before = get_allocated_bytes();
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        MPI_Allreduce(MPI_IN_PLACE, &(int){1}, 1, MPI_INT, MPI_SUM, comms[i]);
    }
    assert_true(get_allocated_bytes() < before + COMMS * 8192);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
}

#define CHECK_EXTREMES(type, datatype, extreme_value, min_is_correct, max_is_correct)              \
    do {                                                                                           \
        type input = get_rank(WORLD) == extreme_rank ? (extreme_value) : 1, min, max;              \
        MPI_Allreduce(&input, &min, 1, datatype, MPI_MIN, WORLD);                                  \
        MPI_Allreduce(&input, &max, 1, datatype, MPI_MAX, WORLD);                                  \
        assert_true((min_is_correct) && (max_is_correct));                                         \
    } while (0)

#define CHECK_UNSIGNED(type, datatype)                                                             \
    CHECK_EXTREMES(type, datatype, (type) - 1, min == 1, max == (type) - 1)

static void test_min_max_with_extreme_value_on_each_rank(void **)
{
    for (int extreme_rank = 0; extreme_rank < get_size(WORLD); extreme_rank++) {
        CHECK_UNSIGNED(unsigned char, MPI_UNSIGNED_CHAR);
        CHECK_UNSIGNED(unsigned short, MPI_UNSIGNED_SHORT);
        CHECK_UNSIGNED(unsigned, MPI_UNSIGNED);
        CHECK_UNSIGNED(unsigned long, MPI_UNSIGNED_LONG);
        CHECK_UNSIGNED(unsigned long long, MPI_UNSIGNED_LONG_LONG);
        CHECK_UNSIGNED(uint8_t, MPI_UINT8_T);
        CHECK_UNSIGNED(uint16_t, MPI_UINT16_T);
        CHECK_UNSIGNED(uint32_t, MPI_UINT32_T);
        CHECK_UNSIGNED(uint64_t, MPI_UINT64_T);
        CHECK_EXTREMES(float, MPI_FLOAT, NAN, isnan(min), isnan(max));
        CHECK_EXTREMES(double, MPI_DOUBLE, NAN, isnan(min), isnan(max));
        CHECK_EXTREMES(long double, MPI_LONG_DOUBLE, NAN, isnan(min), isnan(max));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_tags_up_to_int_max, 1),
        mini_mpi_unit_test(test_million_live_handles, 1),
        mini_mpi_unit_test(test_short_reduction_memory_per_communicator, 2),
        mini_mpi_unit_test(test_min_max_with_extreme_value_on_each_rank, 2, 5),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
