/* MPI_Alloc_mem and MPI_Free_mem. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/ranks.h"

static char *allocate_block(MPI_Aint bytes)
{
    static void *block;
    assert_int_equal(MPI_Alloc_mem(bytes, MPI_INFO_NULL, &block), MPI_SUCCESS);
    return block;
}

static void test_blocks_of_any_size_can_be_broadcast(void **)
{
    int rank = get_rank(MPI_COMM_WORLD), count = 0;
    char *blocks[32];
    for (int bytes = 1; bytes < 30000000; bytes *= 5) {
        char *block = blocks[count++] = memset(allocate_block(bytes), rank + bytes, bytes);
        MPI_Bcast(block, bytes, MPI_BYTE, 1, MPI_COMM_WORLD);
        assert_true(block[0] == (char)(1 + bytes) && block[bytes - 1] == block[0]);
    }
    blocks[count++] = allocate_block(0);
    while (count)
        assert_int_equal(MPI_Free_mem(blocks[--count]), MPI_SUCCESS);
}

static void test_forked_child_has_private_copy(void **)
{
    char *small = allocate_block(10), *large = allocate_block(50000000);
    int start_pipe[2], status;
    assert_int_equal(pipe(start_pipe), 0);
    small[9] = large[49999999] = 1;
    pid_t child = fork();
    if (!child) {
        int same = read(start_pipe[0], &status, 1) == 1 && small[9] == 1 && large[49999999] == 1;
        small[9] = large[49999999] = 3;
        _exit(!same);
    }
    small[9] = large[49999999] = 2;
    assert_int_equal(write(start_pipe[1], "", 1), 1);
    waitpid(child, &status, 0);
    assert_true(status == 0 && small[9] == 2 && large[49999999] == 2);
}

static void test_invalid_arguments_return_errors(void **state)
{
    char *block = allocate_block(100);
    set_errors_return();
    assert_fails(MPI_Free_mem(block + 1), MPI_ERR_BASE);
    assert_fails(MPI_Free_mem(state), MPI_ERR_BASE);
    assert_fails(MPI_Free_mem(block), MPI_SUCCESS);
    assert_fails(MPI_Free_mem(block), MPI_ERR_BASE);
    assert_fails(MPI_Alloc_mem(-1, MPI_INFO_NULL, &block), MPI_ERR_SIZE);
    assert_fails(MPI_Alloc_mem((MPI_Aint)1 << 45, MPI_INFO_NULL, &block), MPI_ERR_NO_MEM);
    assert_fails(MPI_Alloc_mem(INTPTR_MAX, MPI_INFO_NULL, &block), MPI_ERR_NO_MEM);
    MPI_Info info = create_info("mpi_minimum_memory_alignment", "48");
    assert_fails(MPI_Alloc_mem(8, info, &block), MPI_ERR_INFO_VALUE);
    MPI_Info_free(&info);
}

static void exceed_file_size_limit(void **)
{
    char *block;
    set_errors_return();
    assert_fails(MPI_Alloc_mem(200000000, MPI_INFO_NULL, &block), MPI_ERR_NO_MEM);
    assert_int_equal(MPI_Free_mem(allocate_block(1000000)), MPI_SUCCESS);
}

static void test_file_size_limit_returns_error_without_signal(void **state)
{
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000000, before.rlim_max});
    assert_on_ranks(exceed_file_size_limit, state, 2);
    setrlimit(RLIMIT_FSIZE, &before);
}

static void test_window_mapping_failure_reaches_all_ranks(void **)
{
    char *base;
    MPI_Win win;
    long page_count = 0;
    set_errors_return();
    FILE *sizes = fopen("/proc/self/statm", "r");
    assert_true(sizes && fscanf(sizes, "%ld", &page_count) == 1);
    fclose(sizes);
    /* Rank 1 has enough address space for its own segment, but not for those of the other ranks. */
    rlim_t limit =
        page_count * getpagesize() + ((get_rank(MPI_COMM_WORLD) == 1 ? 100 : 1000) << 20);
    struct rlimit before, now;
    getrlimit(RLIMIT_AS, &before);
    setrlimit(RLIMIT_AS, &(struct rlimit){limit, before.rlim_max});
    getrlimit(RLIMIT_AS, &now);
    if (now.rlim_cur != limit)
        skip(); /* an emulator ignores RLIMIT_AS */
    assert_fails(MPI_Win_allocate(60 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                 MPI_ERR_NO_MEM);
    assert_fails(MPI_Win_allocate_shared(60 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                 MPI_ERR_NO_MEM);
    setrlimit(RLIMIT_AS, &before);
    assert_int_equal(MPI_Win_allocate(60 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                     MPI_SUCCESS);
    MPI_Win_free(&win);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_blocks_of_any_size_can_be_broadcast, 2, 3),
        mini_mpi_unit_test(test_forked_child_has_private_copy, 2),
        mini_mpi_unit_test(test_invalid_arguments_return_errors, 1),
        mini_mpi_unit_test(test_window_mapping_failure_reaches_all_ranks, 3),
        cmocka_unit_test(test_file_size_limit_returns_error_without_signal),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
