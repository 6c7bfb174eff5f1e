/* Tests which free blocks of a pool stay resident. A decommitted block reads as zero. */
#include <setjmp.h>
#include <stdarg.h>

#include "shm/job/job.h"
#include "shm/memory/pool.h"

#include <cmocka.h>

enum { BURST_BYTES = 32 << 20, STAGING_BYTES = 64 << 10 };

static struct pool pool;

static char *get_last_byte(arena_ref block, int64_t bytes)
{
    return (char *)arena_get_address(block) + bytes - 1;
}

/* Allocates and frees BURST_BYTES in blocks of `bytes`. Returns the bytes that stay resident. */
static int64_t run_burst(int64_t bytes)
{
    static arena_ref blocks[BURST_BYTES / 256];
    int64_t count = BURST_BYTES / bytes, resident_bytes = 0;
    for (int i = 0; i < count; i++) {
        blocks[i] = pool_allocate(&pool, bytes);
        *get_last_byte(blocks[i], bytes) = 1;
    }
    for (int i = 0; i < count; i++)
        pool_free(&pool, blocks[i], bytes);
    pool_release_deferred(&pool, true);
    for (int i = 0; i < count; i++)
        resident_bytes += *get_last_byte(blocks[i], bytes) * bytes;
    return resident_bytes;
}

static void test_reused_block_stays_resident_after_burst(void **)
{
    for (int64_t bytes = 256; bytes <= BURST_BYTES; bytes *= 4) {
        int64_t resident_bytes = run_burst(bytes);
        assert_true(resident_bytes <= 9 * MIB);
        int decommit_count = 0;
        for (int round = 0; round < 10; round++) {
            arena_ref block = pool_allocate(&pool, STAGING_BYTES);
            *get_last_byte(block, STAGING_BYTES) = 1;
            pool_free(&pool, block, STAGING_BYTES);
            decommit_count += !*get_last_byte(block, STAGING_BYTES);
        }
        assert_in_range(decommit_count, 0, 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reused_block_stays_resident_after_burst),
    };
    job_join();
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
