/* Loops that never communicate, to time with and without --shared-heap. Prints milliseconds. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mpi.h>

enum { KIB = 1024, MIB = 1024 * 1024, ARRAY_COUNT = 12, REPEAT_COUNT = 5 };
enum { ARRAY_LENGTH = 2 * MIB }; /* in doubles */

static double *arrays[ARRAY_COUNT];

static uint64_t generate_random_word(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

/* Keeps the compiler from dropping the allocation or the stores. */
static void *escape_pointer(void *block)
{
    __asm__ volatile("" : : "r"(block) : "memory");
    return block;
}

static void touch_new_arrays(void)
{
    for (int i = 0; i < ARRAY_COUNT; i++)
        arrays[i] = escape_pointer(memset(escape_pointer(malloc(ARRAY_LENGTH * sizeof(double))), 0,
                                          ARRAY_LENGTH * sizeof(double)));
}

static void run_stream_triad(void)
{
    for (int a = 0; a < ARRAY_COUNT; a += 3)
        for (int i = 0; i < ARRAY_LENGTH; i++)
            arrays[a][i] = arrays[a + 1][i] + 3 * arrays[a + 2][i];
}

static void update_random_elements(void)
{
    uint64_t state = 1;
    for (int step = 0; step < 2000000; step++) {
        uint64_t index = generate_random_word(&state);
        arrays[index / ARRAY_LENGTH % ARRAY_COUNT][index % ARRAY_LENGTH] += 1;
    }
}

/* Replaces random blocks among 32, and fills each new one. */
static void replace_blocks(int step_count, size_t min_bytes, size_t max_bytes)
{
    uint64_t state = 2;
    void *blocks[32] = {};
    for (int step = 0; step < step_count; step++) {
        void **slot = &blocks[generate_random_word(&state) % 32];
        size_t bytes = min_bytes + generate_random_word(&state) % (max_bytes - min_bytes);
        free(*slot);
        *slot = escape_pointer(memset(escape_pointer(malloc(bytes)), step, bytes));
    }
    for (int i = 0; i < 32; i++)
        free(blocks[i]);
}

static void replace_small_blocks(void)
{
    replace_blocks(1000000, 16, 512);
}

static void replace_medium_blocks(void)
{
    replace_blocks(20000, 32L * KIB, 96L * KIB);
}

static void replace_large_blocks(void)
{
    replace_blocks(500, 256L * KIB, 2L * MIB);
}

static void replace_uncached_blocks(void)
{
    replace_blocks(1000, 4L * MIB, 16L * MIB);
}

static void *run_worker_thread(void *unused)
{
    replace_medium_blocks();
    return unused;
}

static void replace_in_two_threads(void)
{
    pthread_t thread;
    pthread_create(&thread, nullptr, run_worker_thread, nullptr);
    replace_medium_blocks();
    pthread_join(thread, nullptr);
}

static void report_best_time(const char *name, void (*loop)(void), int repeat_count)
{
    double best = 1e9;
    for (int i = 0; i < repeat_count; i++) {
        double start = MPI_Wtime();
        loop();
        double elapsed = MPI_Wtime() - start;
        best = elapsed < best ? elapsed : best;
    }
    printf("%-18s %8.2f\n", name, 1000 * best);
}

int main(void)
{
    MPI_Init(nullptr, nullptr);
    report_best_time("first-touch", touch_new_arrays, 1);
    report_best_time("streaming", run_stream_triad, REPEAT_COUNT);
    report_best_time("random-access", update_random_elements, REPEAT_COUNT);
    report_best_time("small-blocks", replace_small_blocks, REPEAT_COUNT);
    report_best_time("medium-blocks", replace_medium_blocks, REPEAT_COUNT);
    report_best_time("large-blocks", replace_large_blocks, REPEAT_COUNT);
    report_best_time("beyond-the-cache", replace_uncached_blocks, 2);
    report_best_time("two-threads", replace_in_two_threads, REPEAT_COUNT);
    MPI_Finalize();
    return 0;
}
