/* Group operations, compared with a reference implementation on lists of world ranks. */
#include <limits.h>

#include "tests/support/ranks.h"

struct rank_list {
    int size, ranks[32];
};

static int find_rank_index(const struct rank_list *list, int rank)
{
    for (int i = 0; i < list->size; i++)
        if (list->ranks[i] == rank)
            return i;
    return MPI_UNDEFINED;
}

static void append_filtered_ranks(struct rank_list *to, const struct rank_list *from,
                                  const struct rank_list *filter, bool in_filter)
{
    for (int i = 0; i < from->size; i++)
        if ((find_rank_index(filter, from->ranks[i]) != MPI_UNDEFINED) == in_filter)
            to->ranks[to->size++] = from->ranks[i];
}

static struct rank_list make_random_list(unsigned *seed)
{
    struct rank_list list = {};
    int size = get_size(MPI_COMM_WORLD);
    for (int tries = rand_r(seed) % (2 * size + 1); tries > 0; tries--) {
        int rank = rand_r(seed) % size;
        if (find_rank_index(&list, rank) == MPI_UNDEFINED)
            list.ranks[list.size++] = rank;
    }
    return list;
}

/* Also frees `group`. */
static void assert_group(MPI_Group group, const struct rank_list *expected)
{
    int size, rank;
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(group, &size);
    MPI_Group_rank(group, &rank);
    assert_int_equal(size, expected->size);
    assert_int_equal(rank, find_rank_index(expected, get_rank(MPI_COMM_WORLD)));
    assert_int_equal(group == MPI_GROUP_EMPTY, size == 0);
    for (int i = 0; i < get_size(MPI_COMM_WORLD); i++) {
        MPI_Group_translate_ranks(world, 1, &i, group, &rank);
        assert_int_equal(rank, find_rank_index(expected, i));
    }
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    assert_true(group == MPI_GROUP_NULL);
}

static void test_set_operations_match_lists(void **)
{
    unsigned seed = 1;
    MPI_Group world, first, second, result;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    struct rank_list all = {get_size(MPI_COMM_WORLD), {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}};
    for (int round = 0; round < 300; round++) {
        struct rank_list a = make_random_list(&seed), b = make_random_list(&seed);
        struct rank_list either = a, both = {}, only_a = {}, not_a = {};
        append_filtered_ranks(&either, &b, &a, false);
        append_filtered_ranks(&both, &a, &b, true);
        append_filtered_ranks(&only_a, &a, &b, false);
        append_filtered_ranks(&not_a, &all, &a, false);
        MPI_Group_incl(world, a.size, a.ranks, &first);
        MPI_Group_incl(world, b.size, b.ranks, &second);
        MPI_Group_union(first, second, &result);
        assert_group(result, &either);
        MPI_Group_intersection(first, second, &result);
        assert_group(result, &both);
        MPI_Group_difference(first, second, &result);
        assert_group(result, &only_a);
        MPI_Group_excl(world, a.size, a.ranks, &result);
        assert_group(result, &not_a);
        int comparison, same = memcmp(&a, &b, sizeof a) == 0 ? MPI_IDENT : MPI_SIMILAR;
        MPI_Group_compare(first, second, &comparison);
        assert_int_equal(comparison, both.size == either.size ? same : MPI_UNEQUAL);
        assert_group(first, &a);
        assert_group(second, &b);
    }
    MPI_Group_free(&world);
}

static void test_ascending_and_descending_ranges(void **)
{
    MPI_Group world, result;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    int ranges[][3] = {{7, 2, -3}, {0, 3, 2}, {5, 5, INT_MIN}, {6, 100, INT_MAX}};
    MPI_Group_range_incl(world, 4, ranges, &result);
    assert_group(result, &(struct rank_list){6, {7, 4, 0, 2, 5, 6}});
    MPI_Group_range_excl(world, 4, ranges, &result);
    assert_group(result, &(struct rank_list){2, {1, 3}});
    int translated;
    MPI_Group_translate_ranks(world, 1, INTS(MPI_PROC_NULL), MPI_GROUP_EMPTY, &translated);
    assert_int_equal(translated, MPI_PROC_NULL);
    MPI_Group_free(&world);
}

static void test_invalid_ranks_are_rejected(void **)
{
    set_errors_return();
    MPI_Group world, result;
    int rank;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    assert_fails(MPI_Group_incl(world, 2, INTS(1, 1), &result), MPI_ERR_RANK);
    assert_fails(MPI_Group_incl(world, 1, INTS(3), &result), MPI_ERR_RANK);
    assert_fails(MPI_Group_incl(MPI_GROUP_EMPTY, 1, INTS(0), &result), MPI_ERR_RANK);
    assert_fails(MPI_Group_excl(world, 1, INTS(-1), &result), MPI_ERR_RANK);
    assert_fails(MPI_Group_excl(world, -1, INTS(0), &result), MPI_ERR_ARG);
    assert_fails(MPI_Group_range_incl(world, 1, (int[][3]){{0, 2, 0}}, &result), MPI_ERR_ARG);
    assert_fails(MPI_Group_range_incl(world, 1, (int[][3]){{2, 0, 1}}, &result), MPI_ERR_ARG);
    assert_fails(MPI_Group_range_excl(world, 1, (int[][3]){{0, INT_MAX, 1}}, &result),
                 MPI_ERR_RANK);
    assert_fails(MPI_Group_translate_ranks(world, 1, INTS(3), world, &rank), MPI_ERR_RANK);
    MPI_Group freed = world;
    MPI_Group_free(&world);
    assert_fails(MPI_Group_rank(freed, &rank), MPI_ERR_GROUP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_set_operations_match_lists, MINI_MPI_MANY_SIZES),
        mini_mpi_unit_test(test_ascending_and_descending_ranges, 8),
        mini_mpi_unit_test(test_invalid_ranks_are_rejected, 3),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
