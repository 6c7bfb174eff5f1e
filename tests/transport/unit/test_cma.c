/* Cross-memory attach, with this process as its own target. */
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shm/job/job.h"
#include "shm/remote_copy/cma.h"

#include <cmocka.h>

/* To save memory, the source is untouched and the destination maps one small file repeatedly. */
static void test_read_exceeds_two_gibibytes(void **)
{
    const int64_t file_bytes = 2 * MIB, bytes = 2048 * MIB + 4096;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *from = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    char *to = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    int fd = memfd_create("tile", 0);
    assert_int_equal(ftruncate(fd, file_bytes), 0);
    for (int64_t offset = 0; offset + 2 * file_bytes <= bytes; offset += file_bytes)
        assert_ptr_equal(
            mmap(to + offset, file_bytes, PROT_WRITE | PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0),
            to + offset);
    from[bytes - 8193] = 1;
    from[bytes - 8192] = 2;
    from[bytes - 1] = 3;
    struct iovec iovecs[] = {{from, 100}, {from + 100, bytes - 200}, {from + bytes - 100, 100}};
    bool copied = cma_gather(0, to, iovecs, LENGTH(iovecs));
    if (cma_is_unavailable(0))
        skip();
    assert_true(copied && to[bytes - 8193] == 1 && to[bytes - 8192] == 2 && to[bytes - 1] == 3);
}

static void test_invalid_address_keeps_cma_available(void **)
{
    int value = 7, copy = 0;
    if (!cma_write(0, (uintptr_t)&copy, &value, sizeof value))
        skip();
    assert_int_equal(copy, 7);
    assert_false(cma_read(0, &copy, 8, sizeof copy));
    assert_false(cma_is_unavailable(0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_read_exceeds_two_gibibytes),
        cmocka_unit_test(test_invalid_address_keeps_cma_available),
    };
    job_join();
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
