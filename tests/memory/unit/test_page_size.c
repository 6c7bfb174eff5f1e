/* The ranges that the arena passes to mbind, with simulated page sizes. */
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include "shm/memory/arena.h"
#include "shm/memory/numa.h"

#include <cmocka.h>

enum { PROCESS_COUNT = 64 };

static int page_bytes;
static int64_t bound_bytes;

int getpagesize(void)
{
    return page_bytes;
}

void numa_set_preferred_node(void *address, size_t bytes, int)
{
    assert_int_equal((uintptr_t)address % page_bytes, 0);
    assert_int_equal(bytes % page_bytes, 0);
    bound_bytes += (int64_t)bytes;
}

static void test_each_page_is_bound_once_and_aligned(void **)
{
    for (page_bytes = 4096; page_bytes <= 65536; page_bytes *= 4) {
        struct arena view;
        assert_int_equal(arena_create(&view, PROCESS_COUNT, 0), 0);
        bound_bytes = 0;
        for (int process = 0; process < PROCESS_COUNT; process++)
            arena_bind_process_header(&view, process, 0);
        assert_int_equal(bound_bytes, PROCESS_COUNT * PAGE);
        arena_close(&view);
    }
}

static void test_small_segments_are_bound_aligned(void **)
{
    struct arena view;
    page_bytes = 65536;
    bound_bytes = 0;
    assert_int_equal(arena_create(&view, PROCESS_COUNT, 0), 0);
    arena_attach(&view, 1, 0);
    for (int log2_bytes = ARENA_FIRST_SEGMENT; log2_bytes < ARENA_FIRST_LARGE_SEGMENT; log2_bytes++)
        assert_true(arena_add_segment(ZONE_RUNTIME, log2_bytes));
    assert_true(bound_bytes >= 3 * (int64_t)page_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_page_is_bound_once_and_aligned),
        cmocka_unit_test(test_small_segments_are_bound_aligned),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
