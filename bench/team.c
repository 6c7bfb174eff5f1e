/* A barrier, a max reduction and a cache-line ping-pong, on memory that all ranks map. */
#include "bench/team.h"
#include "bench/benchmark.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CACHE_LINE_PAIR = 128, BURST_COUNT = 5, TRIPS_PER_BURST = 100 };

struct rank_slot {
    alignas(CACHE_LINE_PAIR) _Atomic int64_t barrier_count;
    double values[2]; /* double-buffered: a rank is at most one barrier ahead of another */
};

static struct {
    pthread_barrier_t sleeping_barrier;
    alignas(CACHE_LINE_PAIR) _Atomic int64_t pingpong_counter;
    alignas(CACHE_LINE_PAIR) char baseline_memory[BASELINE_MEMORY_BYTES];
    struct rank_slot slots[];
} *shared;

static int rank, rank_count;
static cpu_set_t own_cores, all_cores;

static void pin_to_core(int core_index)
{
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &all_cores) || core_index-- != 0)
            continue;
        cpu_set_t mask = {};
        CPU_SET(core, &mask);
        sched_setaffinity(0, sizeof mask, &mask);
    }
}

static void map_shared_memory(void)
{
    int root_pid = getpid();
    MPI_Bcast(&root_pid, 1, MPI_INT, 0, MPI_COMM_WORLD);
    char name[32];
    snprintf(name, sizeof name, "/mpi-bench-%d", root_pid);
    size_t bytes = sizeof *shared + rank_count * sizeof(struct rank_slot);
    int fd = shm_open(name, O_RDWR | O_CREAT, 0600);
    require_condition(fd >= 0 && ftruncate(fd, bytes) == 0, "cannot create shared memory");
    shared = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require_condition(shared != MAP_FAILED, "cannot map shared memory");
    close(fd);
    if (rank == 0) {
        pthread_barrierattr_t attributes;
        pthread_barrierattr_init(&attributes);
        pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        pthread_barrier_init(&shared->sleeping_barrier, &attributes, rank_count);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    shm_unlink(name);
}

void team_open(void)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    sched_getaffinity(0, sizeof own_cores, &own_cores);
    MPI_Allreduce(&own_cores, &all_cores, sizeof all_cores, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    if (!team_is_oversubscribed() && CPU_EQUAL(&own_cores, &all_cores))
        pin_to_core(rank);
    map_shared_memory();
}

bool team_is_oversubscribed(void)
{
    static int core_count;
    if (core_count == 0)
        core_count = CPU_COUNT(&all_cores);
    return rank_count > core_count;
}

void *team_get_baseline_memory(void)
{
    return shared->baseline_memory;
}

double team_reduce_max(double value)
{
    static int64_t barrier_count;
    int parity = ++barrier_count % 2;
    shared->slots[rank].values[parity] = value;
    atomic_store_explicit(&shared->slots[rank].barrier_count, barrier_count, memory_order_release);
    if (team_is_oversubscribed())
        pthread_barrier_wait(&shared->sleeping_barrier);
    for (int peer = 0; peer < rank_count; peer++) {
        struct rank_slot *slot = &shared->slots[peer];
        while (atomic_load_explicit(&slot->barrier_count, memory_order_acquire) < barrier_count) {
        }
        if (slot->values[parity] > value)
            value = slot->values[parity];
    }
    return value;
}

/* Rank 0 increments `pingpong_counter` when it is even, and rank 1 when it is odd. */
static double time_pingpong_burst(void)
{
    static int64_t round_trip_count;
    double start = get_time_ns();
    for (int i = 0; i < TRIPS_PER_BURST; i++) {
        int64_t expected = 2 * round_trip_count++ + rank;
        while (atomic_load_explicit(&shared->pingpong_counter, memory_order_relaxed) != expected) {
        }
        atomic_store_explicit(&shared->pingpong_counter, expected + 1, memory_order_relaxed);
    }
    return (get_time_ns() - start) / (2 * TRIPS_PER_BURST);
}

double team_measure_core_distance(void)
{
    if (rank_count < 2 || CPU_COUNT(&all_cores) < 2)
        return 0;
    double min_ns = INFINITY;
    if (rank < 2) {
        if (team_is_oversubscribed())
            pin_to_core(rank);
        for (int i = 0; i < BURST_COUNT; i++)
            min_ns = fmin(min_ns, time_pingpong_burst());
        if (team_is_oversubscribed())
            sched_setaffinity(0, sizeof own_cores, &own_cores);
    }
    team_reduce_max(0);
    return min_ns;
}
