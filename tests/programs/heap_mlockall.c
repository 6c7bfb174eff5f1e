/*
 * Usage: heap_mlockall FLAGS before-init|before-growth|after-growth, on two ranks with
 * --shared-heap. Checks that mlockall(FLAGS) locks the blocks in use and commits no more.
 */
#undef NDEBUG
#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <mpi.h>

enum { BLOCK_BYTES = 8 << 20, BLOCK_COUNT = 14, RESIDENT_LIMIT_KIB = 300 << 10 };

/* `flag` is a two-letter code of the VmFlags line in smaps, between spaces. */
static bool has_vm_flag(const void *address, const char *flag)
{
    FILE *maps = fopen("/proc/self/smaps", "r");
    char line[512];
    bool is_inside = false, is_set = false;
    while (fgets(line, sizeof line, maps)) {
        void *start, *end;
        if (sscanf(line, "%p-%p ", &start, &end) == 2)
            is_inside = start <= address && address < end;
        is_set |= is_inside && strstr(line, "VmFlags:") && strstr(line, flag);
    }
    fclose(maps);
    return is_set;
}

static bool is_resident(char *address)
{
    unsigned char state;
    assert(mincore(address - (uintptr_t)address % getpagesize(), 1, &state) == 0);
    return state & 1;
}

static void check_lock(char *block, bool expects_lock, int flags)
{
    char *untouched = block + BLOCK_BYTES / 2;
    assert(has_vm_flag(untouched, " lo ") == expects_lock);
    if (expects_lock && !(flags & MCL_ONFAULT))
        assert(is_resident(untouched));
}

static char *map_private_block(void)
{
    return mmap(nullptr, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void map_peer_heap(void)
{
    char *block = malloc(BLOCK_BYTES), *peer_block;
    MPI_Win win;
    MPI_Win_create(block, BLOCK_BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int rank = 0; rank < 2; rank++) {
        MPI_Aint bytes;
        MPI_Win_shared_query(win, rank, &bytes, &(int){0}, &peer_block);
        assert(bytes == BLOCK_BYTES && has_vm_flag(peer_block, " sh "));
    }
    MPI_Win_free(&win);
    free(block);
}

/* Frees more than HEAP_CACHE_BYTES. */
static void check_freed_blocks_are_released(void)
{
    char *blocks[BLOCK_COUNT];
    uintptr_t addresses[BLOCK_COUNT];
    for (int i = 0; i < BLOCK_COUNT; i++) {
        blocks[i] = malloc(BLOCK_BYTES);
        ((volatile char *)blocks[i])[BLOCK_BYTES / 2] = 1;
        addresses[i] = (uintptr_t)blocks[i] + BLOCK_BYTES / 2;
    }
    for (int i = 0; i < BLOCK_COUNT; i++)
        free(blocks[i]);
    int resident_count = 0;
    for (int i = 0; i < BLOCK_COUNT; i++)
        resident_count += is_resident((char *)addresses[i]);
    assert(resident_count <= 9);
}

int main(int argc, char **argv)
{
    assert(argc == 3);
    int flags = (int)strtol(argv[1], nullptr, 10), status;
    char *early_block = malloc(BLOCK_BYTES), *early_mapping = map_private_block();
    if (strcmp(argv[2], "before-init") == 0)
        assert(mlockall(flags) == 0);
    MPI_Init(nullptr, nullptr);
    if (strcmp(argv[2], "before-growth") == 0)
        assert(mlockall(flags) == 0);
    map_peer_heap();
    if (strcmp(argv[2], "after-growth") == 0)
        assert(mlockall(flags) == 0);

    char *late_block = malloc(BLOCK_BYTES);
    assert(has_vm_flag(early_block, " sh ") && has_vm_flag(late_block, " sh "));
    if (flags & MCL_CURRENT)
        check_lock(early_block, true, flags);
    check_lock(early_mapping, flags & MCL_CURRENT, flags);
    check_lock(late_block, flags & MCL_FUTURE, flags);
    check_lock(map_private_block(), flags & MCL_FUTURE, flags);

    pid_t child = fork();
    if (child == 0)
        _exit(0);
    assert(waitpid(child, &status, 0) == child && status == 0);
    check_freed_blocks_are_released();
    struct rusage usage;
    assert(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < RESIDENT_LIMIT_KIB);

    assert(munlockall() == 0);
    free(late_block);
    late_block = malloc(BLOCK_BYTES);
    check_lock(late_block, false, flags);
    free(late_block);
    free(early_block);
    puts("ok");
    return MPI_Finalize();
}
