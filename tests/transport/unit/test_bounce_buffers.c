/* Bounce buffers pass between the two sides of a pair without overlap or leaks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "shm/transport/channel.h"

#include <cmocka.h>

static struct pool pool;

static void test_fragments_are_contiguous_and_reused_for_reply(void **)
{
    for (int64_t message_bytes = PACKET_MAX_BYTES + 1; message_bytes < 200000;
         message_bytes += 3331) {
        struct bounce_buffer_cache caches[2] = {};
        int64_t fragment_size = get_fragment_size(message_bytes);
        int count = (int)divide_up(message_bytes, fragment_size);
        assert_in_range(fragment_size, message_bytes / count, PACKET_MAX_BYTES);
        arena_ref sent[8];
        for (int i = 0; i < count; i++) {
            sent[i] = bounce_buffer_acquire(&caches[0], &pool, CACHE_LINE - 1 + fragment_size);
            assert_int_equal(sent[i], sent[0] + i * (fragment_size + CACHE_LINE));
            bounce_buffer_release(&caches[1], sent[i] + CACHE_LINE - 1, fragment_size);
        }
        for (int i = 0; i < count; i++)
            assert_int_equal(bounce_buffer_acquire(&caches[1], &pool, fragment_size), sent[i]);
    }
}

static void test_pages_are_neither_shared_nor_leaked(void **)
{
    struct bounce_buffer_cache caches[2] = {};
    struct {
        arena_ref ref;
        int64_t bytes;
        int reader;
    } in_flight[24] = {};
    unsigned seed = 1;
    for (int iteration = 0; iteration < 20000 + LENGTH(in_flight); iteration++) {
        int index = (iteration < 20000 ? rand_r(&seed) : iteration) % LENGTH(in_flight);
        if (in_flight[index].ref)
            bounce_buffer_release(&caches[in_flight[index].reader], in_flight[index].ref,
                                  in_flight[index].bytes);
        int writer = rand_r(&seed) % 2;
        int64_t bytes = 1 + rand_r(&seed) % (PACKET_MAX_BYTES + CACHE_LINE);
        arena_ref ref =
            iteration < 20000 ? bounce_buffer_acquire(&caches[writer], &pool, bytes) : 0;
        for (int i = 0; ref && i < LENGTH(in_flight); i++)
            assert_true(i == index || in_flight[i].ref + in_flight[i].bytes <= ref ||
                        ref + bytes <= in_flight[i].ref);
        in_flight[index].ref = ref;
        in_flight[index].bytes = bytes;
        in_flight[index].reader = 1 - writer;
    }
    for (int side = 0; side < 2; side++)
        assert_int_equal(caches[side].local.free_page_mask ^ caches[1 - side].remote.free_page_mask,
                         UINT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_fragments_are_contiguous_and_reused_for_reply),
        cmocka_unit_test(test_pages_are_neither_shared_nor_leaked),
    };
    job_join();
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
