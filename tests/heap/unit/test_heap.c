/* The heap under a seeded random load, in a memfd whose st_blocks gives the resident size. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm/heap/heap.h"

#include <cmocka.h>

#define REGION_BYTES (256 * MIB)
#define CACHE_BYTES (256 * KIB) /* small, so that the load often exceeds it */

enum { SLOT_COUNT = 300 };

static struct heap heap;
static char *base;
static int fd;

static int create_test_heap(void **)
{
    fd = memfd_create("heap", 0);
    assert_int_equal(ftruncate(fd, REGION_BYTES), 0);
    base = mmap(nullptr, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    heap_init(&heap, 6, CACHE_BYTES);
    return !heap_share_region(heap_add_region(&heap, base, REGION_BYTES), base, fd, 0);
}

static bool is_filled_with(const char *block, int64_t bytes, char value)
{
    return block[0] == value && memcmp(block, block + 1, bytes - 1) == 0;
}

static void test_blocks_are_disjoint_and_all_freed(void **)
{
    char *blocks[SLOT_COUNT] = {};
    int64_t sizes[SLOT_COUNT];
    unsigned seed = 1;
    for (int step = 0; step < 20000 + SLOT_COUNT; step++) {
        int slot = step < 20000 ? rand_r(&seed) % SLOT_COUNT : step - 20000;
        if (blocks[slot]) {
            assert_true(is_filled_with(blocks[slot], sizes[slot], (char)(slot | 1)));
            assert_in_range(heap_get_block_size(heap.regions, blocks[slot]), sizes[slot],
                            sizes[slot] + CACHE_LINE);
            assert_true(heap_free(heap.regions, blocks[slot]));
            blocks[slot] = nullptr;
        } else if (step < 20000) {
            int64_t alignment = 1 << rand_r(&seed) % 14;
            bool zero = rand_r(&seed) % 2;
            sizes[slot] = CACHE_LINE + rand_r(&seed) % (1 << rand_r(&seed) % 18);
            blocks[slot] = heap_allocate(&heap, sizes[slot], alignment, zero);
            assert_non_null(blocks[slot]);
            assert_int_equal((uintptr_t)blocks[slot] % max(alignment, CACHE_LINE), 0);
            assert_true(!zero || is_filled_with(blocks[slot], sizes[slot], 0));
            memset(blocks[slot], slot | 1, sizes[slot]);
        }
    }
    assert_int_equal(heap.used_bytes, 0);
}

static void test_free_rejects_unallocated_blocks(void **state)
{
    char *block = heap_allocate(&heap, 1000, 1, false);
    assert_false(heap_free(heap.regions, block + 8));
    assert_false(heap_free(heap.regions, block + CACHE_LINE));
    assert_null(heap_find_region(&heap, 1, state));
    assert_true(heap_free(heap.regions, block));
    assert_false(heap_free(heap.regions, block));
    assert_null(heap_allocate(&heap, REGION_BYTES + 1, 1, false));
}

static void test_memory_above_cache_limit_is_released(void **)
{
    char *blocks[40];
    heap.cache_bytes = 16 * MIB;
    for (int i = 0; i < LENGTH(blocks); i++)
        blocks[i] = memset(heap_allocate(&heap, MIB + 100, 1, false), 1, MIB + 100);
    for (int i = 0; i < LENGTH(blocks); i++)
        assert_true(heap_free(heap.regions, blocks[i * 7 % LENGTH(blocks)]));
    struct stat file;
    fstat(fd, &file);
    assert_in_range(file.st_blocks * 512, 8 * MIB, 16 * MIB + 2 * HEAP_CHUNK);
    for (int i = 0; i < LENGTH(blocks); i++)
        assert_true(is_filled_with(heap_allocate(&heap, MIB, 1, true), MIB, 0));
}

static void test_longer_block_reuses_dirty_pages(void **)
{
    static struct heap fresh;
    static char memory[HEAP_CHUNK];
    heap_init(&fresh, 6, CACHE_BYTES);
    struct heap_region *region = heap_add_region(&fresh, memory, sizeof memory);
    char *shorter = heap_allocate(&fresh, 100 * KIB, 1, false);
    assert_true(heap_free(region, shorter));
    assert_ptr_equal(heap_allocate(&fresh, 150 * KIB, 1, false), shorter);
    assert_int_equal(fresh.dirty_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_blocks_are_disjoint_and_all_freed),
        cmocka_unit_test(test_free_rejects_unallocated_blocks),
        cmocka_unit_test(test_memory_above_cache_limit_is_released),
        cmocka_unit_test(test_longer_block_reuses_dirty_pages),
    };
    return cmocka_run_group_tests(tests, create_test_heap, nullptr);
}
