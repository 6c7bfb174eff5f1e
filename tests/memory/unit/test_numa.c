/* The memory policy system calls, on the first node that this process may use. */
#include <linux/mempolicy.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm/memory/numa.h"

#include <cmocka.h>

static void test_preferred_node_is_set(void **)
{
    int policy, node = 0;
    if (syscall(SYS_get_mempolicy, &policy, nullptr, 0L, nullptr, 0L) != 0 ||
        policy != MPOL_DEFAULT)
        skip();
    struct cpuset allowed = numa_get_allowed_nodes(), preferred = {};
    while (node < MAX_CPUS && !cpuset_contains(&allowed, node))
        node++;
    assert_true(node < MAX_CPUS);

    void *address = mmap(nullptr, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    numa_set_preferred_node(address, MIB, node);
    assert_int_equal(syscall(SYS_get_mempolicy, &policy, preferred.words, (long)MAX_CPUS, address,
                             (long)MPOL_F_ADDR),
                     0);
    assert_int_equal(policy, MPOL_PREFERRED);
    assert_true(cpuset_contains(&preferred, node));
    munmap(address, MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_preferred_node_is_set)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
