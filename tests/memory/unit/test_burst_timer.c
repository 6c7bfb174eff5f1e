/* A pool keeps the pages of closely spaced bursts resident until after the last burst. */
#include <setjmp.h>
#include <stdarg.h>

#include "shm/job/job.h"
#include "shm/memory/pool.h"

#include <cmocka.h>

enum { BLOCK_BYTES = 1024, BLOCK_COUNT = 32 << 10, BUDGET_BLOCK_COUNT = 9 << 10 };

static struct pool pool;
static arena_ref blocks[BLOCK_COUNT];

static char *get_last_byte(int index)
{
    return (char *)arena_get_address(blocks[index]) + BLOCK_BYTES - 1;
}

static void run_burst(int64_t previous_drain_ns)
{
    for (int i = 0; i < BLOCK_COUNT; i++) {
        blocks[i] = pool_allocate(&pool, BLOCK_BYTES);
        *get_last_byte(i) = 1;
    }
    pool.timer.drained_at_ns = previous_drain_ns;
    for (int i = 0; i < BLOCK_COUNT; i++) {
        pool_free(&pool, blocks[i], BLOCK_BYTES);
        /* Keeps the result independent of how long this loop takes. */
        pool.timer.drained_at_ns = previous_drain_ns;
    }
}

/* A released page reads as zero. */
static int count_resident_blocks(void)
{
    int count = 0;
    for (int i = 0; i < BLOCK_COUNT; i++)
        count += *get_last_byte(i);
    return count;
}

static void test_isolated_burst_is_released_at_once(void **)
{
    run_burst(get_time_ns() - BURST_INTERVAL_NS);
    assert_in_range(count_resident_blocks(), 0, BUDGET_BLOCK_COUNT);
}

static void test_repeated_burst_is_released_after_the_interval(void **)
{
    run_burst(INT64_MAX);
    pool_release_deferred(&pool, false);
    assert_int_equal(count_resident_blocks(), BLOCK_COUNT);
    pool.timer.drained_at_ns = get_time_ns() - BURST_INTERVAL_NS;
    pool_release_deferred(&pool, false);
    assert_in_range(count_resident_blocks(), 0, BUDGET_BLOCK_COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_isolated_burst_is_released_at_once),
        cmocka_unit_test(test_repeated_burst_is_released_after_the_interval),
    };
    job_join();
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
