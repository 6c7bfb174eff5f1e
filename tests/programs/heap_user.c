/* Runs the shared-heap test that argv[1] names, and prints "ok". */
#undef NDEBUG
#include <assert.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <mpi.h>

#define MIB ((size_t)1 << 20)

static char *early_block;

/* Whether the line `field` of the smaps entry for `address` contains `value`. */
static bool has_smaps_value(const void *address, const char *field, const char *value)
{
    FILE *maps = fopen("/proc/self/smaps", "r");
    char line[512];
    bool inside = false, found = false;
    while (fgets(line, sizeof line, maps)) {
        void *start, *end;
        if (sscanf(line, "%p-%p ", &start, &end) == 2)
            inside = start <= address && address < end;
        found |= inside && strncmp(line, field, strlen(field)) == 0 && strstr(line, value);
    }
    fclose(maps);
    return found;
}

static bool is_shared(const void *address)
{
    return has_smaps_value(address, "VmFlags:", " sh ");
}

static size_t get_resident_bytes(void)
{
    size_t page_count = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    assert(statm && fscanf(statm, "%*u %zu", &page_count) == 1);
    fclose(statm);
    return page_count * getpagesize();
}

static bool is_filled_with(const char *block, size_t bytes, char value)
{
    return block[0] == value && memcmp(block, block + 1, bytes - 1) == 0;
}

static char *allocate_filled_block(size_t bytes, char value)
{
    return memset(malloc(bytes), value, bytes);
}

static int wait_for_child(pid_t child)
{
    int status;
    assert(waitpid(child, &status, 0) == child);
    return status;
}

/* Only memory in the arena can be mapped by another rank. */
static void test_peer_access(void)
{
    char *blocks[] = {early_block, allocate_filled_block(100000, 7)}, *peer_block;
    for (int i = 0, disp_unit; i < 2; i++) {
        MPI_Win win;
        MPI_Aint bytes;
        MPI_Win_create(blocks[i], 100000, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        for (int rank = 0; rank < 2; rank++) {
            MPI_Win_shared_query(win, rank, &bytes, &disp_unit, &peer_block);
            assert(bytes == 100000 && is_filled_with(peer_block, bytes, 7));
        }
        MPI_Win_free(&win);
    }
    free(blocks[1]);
}

static void test_allocation_functions(void)
{
    void *aligned;
    assert(posix_memalign(&aligned, 65536, MIB) == 0 && (uintptr_t)aligned % 65536 == 0);
    void *blocks[] = {aligned, aligned_alloc(4096, MIB), memalign(256, MIB), calloc(MIB, 1),
                      realloc(allocate_filled_block(100, 1), MIB)};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        assert(is_shared(blocks[i]) && malloc_usable_size(blocks[i]) >= MIB);
        free(memset(blocks[i], 1, malloc_usable_size(blocks[i])));
    }
    char *block = calloc(3, MIB);
    assert(is_filled_with(block, 3 * MIB, 0) && posix_memalign(&aligned, 24, MIB) != 0);
    memset(block, 5, 1000);
    static const size_t sizes[] = {4 * MIB, MIB, 100 * MIB, 1000, MIB, 1000};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        block = realloc(block, sizes[i]); /* NOLINT(bugprone-suspicious-realloc-usage) */
        assert(is_filled_with(block, 1000, 5) && malloc_usable_size(block) >= sizes[i]);
    }
    assert(!is_shared(block));
    free(block);
}

static void test_fork_isolation(void)
{
    char *block = allocate_filled_block(MIB, 1), *guard = aligned_alloc(65536, 65536), byte;
    int pipe_fds[2];
    guard[0] = 4;
    assert(is_shared(block) && pipe(pipe_fds) == 0 && mprotect(guard, 65536, PROT_READ) == 0);
    pid_t child = fork();
    if (!child) {
        assert(read(pipe_fds[0], &byte, 1) == 1 && is_filled_with(block, MIB, 1) && guard[0] == 4);
        assert(!has_smaps_value(guard, "VmFlags:", " wr ") && !is_shared(block));
        free(memset(block, 3, MIB));
        free(allocate_filled_block(MIB, 3));
        _exit(0);
    }
    memset(block, 2, MIB);
    assert(write(pipe_fds[1], "", 1) == 1 && wait_for_child(child) == 0 &&
           is_filled_with(block, MIB, 2));

    /* A child from a raw clone faults instead of writing its parent's memory. */
    child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (!child) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        *(volatile char *)block = 9;
        _exit(0);
    }
    assert(WTERMSIG(wait_for_child(child)) == SIGSEGV && is_filled_with(block, MIB, 2));
    free(guard);
    free(block);
    free(allocate_filled_block(MIB + 65536, 1));
    free(allocate_filled_block(65536, 1));
}

/* A copy of the heap would cost a page fault for each of its pages. */
static void test_spawn_without_copy(void)
{
    char *block = allocate_filled_block(32 * MIB, 1);
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    /* NOLINTNEXTLINE(bugprone-command-processor) */
    assert(system("true") == 0 && pclose(popen("true", "r")) == 0);
    pid_t child;
    assert(posix_spawnp(&child, "true", nullptr, nullptr, (char *[]){"true", nullptr}, nullptr) ==
           0);
    assert(wait_for_child(child) == 0);
    getrusage(RUSAGE_SELF, &after);
    assert(after.ru_minflt - before.ru_minflt < 500 && is_shared(block));
    free(block);
}

static void test_memory_release(void)
{
    char *blocks[200], *page = memset(aligned_alloc(65536, MIB), 1, MIB);
    assert(madvise(page, 65536, MADV_DONTNEED) == 0 && is_filled_with(page, 65536, 0) &&
           page[65536] == 1);
    assert(madvise(page, 65536, MADV_FREE) == 0);
    size_t before = get_resident_bytes();
    char *huge = calloc(1000, MIB);
    assert(huge && get_resident_bytes() < before + 4 * MIB);
    for (int i = 0; i < 200; i++)
        blocks[i] = allocate_filled_block(MIB, 1);
    assert(is_shared(blocks[0]) && get_resident_bytes() > before + 190 * MIB);
    for (int i = 0; i < 200; i++)
        free(blocks[i]);
    assert(get_resident_bytes() < before + 80 * MIB);
    free(huge);
    free(page);
}

static void test_lazy_commit(void)
{
    size_t before = get_resident_bytes();
    char *blocks[] = {malloc(39 * MIB), calloc(39, MIB)};
    assert(is_shared(blocks[0]) && is_shared(blocks[1]) && get_resident_bytes() < before + MIB);
    free(blocks[0]);
    free(blocks[1]);
}

static void test_size_limit(void)
{
    char *blocks[140];
    for (int i = 0; i < 140; i++)
        blocks[i] = malloc(32 * MIB);
    assert(blocks[139] && !is_shared(blocks[139]) && is_shared(early_block));
    for (int i = 0; i < 140; i++)
        free(blocks[i]);
}

static void test_core_dump_ranges(void)
{
    char *block = allocate_filled_block(MIB, 1);
    assert(is_shared(block) && !has_smaps_value(block, "VmFlags:", " dd "));
    assert(has_smaps_value(block + 4 * MIB, "VmFlags:", " dd "));
    free(block);
}

static void *run_random_allocations(void *argument)
{
    unsigned seed = (uintptr_t)argument;
    char *blocks[16] = {}, fill_byte = (char)seed;
    size_t sizes[16];
    for (int step = 0; step < 3000; step++) {
        int slot = rand_r(&seed) % 16;
        assert(!blocks[slot] || is_filled_with(blocks[slot], sizes[slot], fill_byte));
        free(blocks[slot]);
        sizes[slot] = 20000 + rand_r(&seed) % 80000;
        blocks[slot] = allocate_filled_block(sizes[slot], fill_byte);
    }
    for (int slot = 1; slot < 16; slot++)
        free(blocks[slot]);
    return blocks[0];
}

static void test_concurrent_threads(void)
{
    pthread_t ids[4];
    for (uintptr_t i = 0; i < 4; i++)
        pthread_create(&ids[i], nullptr, run_random_allocations, (void *)(i + 1));
    pid_t child = fork();
    if (!child)
        _exit(!is_filled_with(allocate_filled_block(MIB, 1), MIB, 1));
    assert(wait_for_child(child) == 0);
    for (int i = 0; i < 4; i++) {
        void *last_block;
        pthread_join(ids[i], &last_block);
        free(last_block);
    }
}

static void *record_block_address(void *address)
{
    char *block = allocate_filled_block(100000, 1);
    *(uintptr_t *)address = (uintptr_t)block;
    free(block);
    return nullptr;
}

static void test_thread_cache_reuse(void)
{
    uintptr_t addresses[2];
    for (int i = 0; i < 2; i++) {
        pthread_t id;
        pthread_create(&id, nullptr, record_block_address, &addresses[i]);
        pthread_join(id, nullptr);
    }
    assert(addresses[0] == addresses[1]);
}

static void *wait_for_signal(void *unused)
{
    pause();
    return unused;
}

static void test_init_with_threads(void)
{
    char *block = allocate_filled_block(100000, 1);
    assert(is_shared(block) && !is_shared(early_block));
    free(block);
}

static void test_double_free(void)
{
    char *volatile block = malloc(MIB);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    free(block);
    free(block); /* NOLINT(clang-analyzer-unix.Malloc) */
}

static void test_heap_disabled(void)
{
    char *block = allocate_filled_block(MIB, 1);
    assert(!is_shared(block));
    free(block);
}

/* The library's temporary buffers are in the shared heap: peers must not read them once freed. */
static void test_reduce_temporaries(void)
{
    int count = MIB, size, rank, *in = malloc(2 * MIB * sizeof *in), *out = in + count;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < count; i++)
        in[i] = i;
    MPI_Reduce(in, out, count, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    for (int i = 0; i < count && rank == 0; i++)
        assert(out[i] == i * size);
    free(in);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } tests[] = {
#define TEST(name) {#name, name}
        TEST(test_peer_access),        TEST(test_allocation_functions),
        TEST(test_fork_isolation),     TEST(test_spawn_without_copy),
        TEST(test_memory_release),     TEST(test_lazy_commit),
        TEST(test_size_limit),         TEST(test_core_dump_ranges),
        TEST(test_concurrent_threads), TEST(test_thread_cache_reuse),
        TEST(test_init_with_threads),  TEST(test_reduce_temporaries),
        TEST(test_double_free),        TEST(test_heap_disabled)};
    pthread_t idle_thread;
    assert(argc == 2);
    early_block = allocate_filled_block(100000, 7);
    if (strcmp(argv[1], "test_init_with_threads") == 0)
        pthread_create(&idle_thread, nullptr, wait_for_signal, nullptr);
    MPI_Init(nullptr, nullptr);
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++)
        if (strcmp(argv[1], tests[i].name) == 0) {
            tests[i].run();
            puts("ok");
        }
    char *late_block = allocate_filled_block(MIB, 8);
    MPI_Finalize();
    assert(is_filled_with(early_block, 100000, 7) && is_filled_with(late_block, MIB, 8));
    free(early_block);
    free(late_block);
    free(allocate_filled_block(MIB, 9));
    return 0;
}
