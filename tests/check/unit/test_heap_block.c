/* The end of an mmapped malloc chunk is found in the header layouts of all glibc versions. */
#include <malloc.h>

#include "libmini_mpi/check/heap_block.h"
#include "mini_mpi_cmocka.h"
#include "shm/base/base.h"

enum { HEADER_BYTES = 16, IS_MMAPPED = 2, MMAP_HP = 1, MAPPING_BYTES = 64 * PAGE };

static void test_mmapped_chunk_layouts(void **)
{
#ifdef __SANITIZE_ADDRESS__
    skip(); /* AddressSanitizer replaces malloc */
#endif
    const struct {
        uint64_t header[2];
        int64_t expected;
    } cases[] = {
        {{0, MAPPING_BYTES | IS_MMAPPED}, MAPPING_BYTES - HEADER_BYTES}, /* glibc <= 2.42 */
        {{0, (MAPPING_BYTES - HEADER_BYTES) | IS_MMAPPED},
         MAPPING_BYTES - HEADER_BYTES}, /* later */
        {{MMAP_HP, (MAPPING_BYTES - HEADER_BYTES) | IS_MMAPPED}, MAPPING_BYTES - HEADER_BYTES},
        {{0, (MAPPING_BYTES - 2 * HEADER_BYTES) | IS_MMAPPED}, -1},
        {{0, MAPPING_BYTES - HEADER_BYTES}, -1},
        {{2, MAPPING_BYTES | IS_MMAPPED}, -1},
    };
    /* The headers go inside a real mmapped chunk, so that mallinfo2 counts enough bytes. */
    char *block = malloc(64 * MIB);
    assert_non_null(block);
    assert_in_range(get_heap_block_remaining_bytes(block, 128 * MIB), malloc_usable_size(block),
                    malloc_usable_size(block) + HEADER_BYTES);
    char *address = (char *)round_up((intptr_t)block, PAGE) + HEADER_BYTES;
    for (int i = 0; i < LENGTH(cases); i++) {
        memcpy(address - HEADER_BYTES, cases[i].header, HEADER_BYTES);
        assert_int_equal(get_heap_block_remaining_bytes(address, MAPPING_BYTES), cases[i].expected);
        assert_int_equal(get_heap_block_remaining_bytes(address, MAPPING_BYTES - HEADER_BYTES), -1);
    }
    free(block);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_mmapped_chunk_layouts)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
