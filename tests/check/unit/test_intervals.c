/* The interval set, compared with a linear search. */
#include <stdlib.h>

#include "libmini_mpi/check/intervals.h"
#include "mini_mpi_cmocka.h"

static int visited_count;

static bool count_overlap(struct interval *found, struct interval *range)
{
    assert_true(found->low < range->high && found->high > range->low);
    visited_count++;
    return false;
}

static void test_search_visits_every_overlap(void **)
{
    static struct interval_set set = EMPTY_INTERVAL_SET(set);
    static struct interval intervals[12];
    bool is_member[LENGTH(intervals)] = {};
    unsigned seed = 1;
    for (int step = 0; step < 20000; step++) {
        intptr_t low = rand_r(&seed) % 200;
        struct interval range = {.low = low, .high = low + 1 + rand_r(&seed) % 30};
        int overlap_count = visited_count = 0, index = rand_r(&seed) % LENGTH(intervals);
        for (int i = 0; i < LENGTH(intervals); i++)
            overlap_count +=
                is_member[i] && intervals[i].low < range.high && intervals[i].high > range.low;
        if (step % 3 == 0) {
            assert_null(intervals_find(&set, &range, count_overlap));
            assert_int_equal(visited_count, overlap_count);
        }
        if (is_member[index]) {
            intervals_remove(&set, &intervals[index]);
        } else {
            intervals[index] = range;
            intervals_add(&set, &intervals[index]);
        }
        is_member[index] = !is_member[index];
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_search_visits_every_overlap)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
