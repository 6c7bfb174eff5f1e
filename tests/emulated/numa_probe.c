/*
 * Runs in the NUMA guest. Each rank prints, as JSON, its CPUs and the nodes of its memory according
 * to move_pages. A rank on another node writes that memory first, so first touch alone would select
 * the wrong node.
 *
 * Usage: numa_probe memory|huge|threads|spin
 *        numa_probe bound COMMAND...   (acts as `numactl -m 1 COMMAND...`)
 */
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libmini_mpi/progress/endpoint.h"
#include "mpi.h"

enum { BYTES = 256 * 1024 };

static int rank, remote_rank, size;

static void print_set(const char *name, uint64_t members)
{
    printf(", \"%s\": [", name);
    for (; members; members &= members - 1)
        printf("%d%s", __builtin_ctzll(members), members & (members - 1) ? ", " : "");
    printf("]");
}

static void print_nodes(const char *name, const void *start, int64_t bytes)
{
    uint64_t nodes = 0;
    for (intptr_t address = round_up((intptr_t)start, PAGE); address < (intptr_t)start + bytes;
         address += PAGE) {
        int node;
        (void)*(volatile char *)
            address; /* move_pages reports only pages that this process has mapped */
        if (syscall(SYS_move_pages, 0L, 1L, &(void *){(void *)address}, nullptr, &node, 0L) != 0 ||
            node < 0)
            MPI_Abort(MPI_COMM_WORLD, 3);
        else
            nodes |= 1U << node;
    }
    print_set(name, nodes);
}

static void fill_remotely_and_print_nodes(const char *name, void *memory, MPI_Win window)
{
    static const char zeros[BYTES];
    MPI_Win_fence(0, window);
    MPI_Put(zeros, BYTES, MPI_CHAR, remote_rank, 0, BYTES, MPI_CHAR, window);
    MPI_Win_fence(0, window);
    /* Skips the first and last page, where the heap writes its boundary tags. */
    print_nodes(name, (char *)memory + PAGE, BYTES - 2 * PAGE);
    MPI_Win_free(&window);
}

static void print_memory_nodes(void)
{
    char block[64] = "", *memory;
    for (int i = 0; i < 200; i++)
        MPI_Sendrecv_replace(block, sizeof block, MPI_CHAR, remote_rank, 0, MPI_ANY_SOURCE, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    const struct channel *channel = transport_get_channel(&main_endpoint.transport, remote_rank);
    print_nodes("mailbox", get_mailbox(rank), PAGE);
    print_nodes("ring", channel->send_ring, sizeof *channel->send_ring);
    print_nodes("payloads", arena_get_address(channel->payload_ring), 2 * PAGE);

    MPI_Win window;
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    fill_remotely_and_print_nodes("window", memory, window);
    MPI_Win_allocate_shared(16 * BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    fill_remotely_and_print_nodes("shared_window", memory, window);
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &memory);
    MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    fill_remotely_and_print_nodes("alloc_mem", memory, window);
    MPI_Free_mem(memory);
    memory = malloc(BYTES);
    MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    fill_remotely_and_print_nodes("heap", memory, window);
    free(memory);
}

static void print_huge_pages(void)
{
    enum { BLOCK = 8 * MIB };
    char *block = memset(malloc(BLOCK), 1, BLOCK);
    print_nodes("heap", block, BLOCK);
    char line[128];
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    for (int kibibytes; fgets(line, sizeof line, file);)
        if (sscanf(line, "ShmemPmdMapped: %d", &kibibytes) == 1)
            printf(", \"huge_shared_kib\": %d", kibibytes);
    fclose(file);
    free(block);
}

/* Spins for 2 s. Returns the CPU sampled most often in the last second, after load balancing. */
static int find_most_used_cpu(void)
{
    int samples[64] = {}, most_used = 0;
    for (double start = MPI_Wtime(), now; (now = MPI_Wtime() - start) < 2;)
        samples[sched_getcpu()] += now > 1;
    for (int cpu = 0; cpu < LENGTH(samples); cpu++)
        most_used = samples[cpu] > samples[most_used] ? cpu : most_used;
    return most_used;
}

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "bound") == 0)
        return syscall(SYS_set_mempolicy, (long)MPOL_BIND, &(unsigned long){1 << 1}, 64L) ||
               execvp(argv[2], argv + 2);
    /* The delay makes rank 0 touch the other ranks' mailboxes before their owners do. */
    const char *early_rank = getenv("MINI_MPI_RANK");
    if (early_rank && strcmp(early_rank, "0") != 0)
        usleep(300000);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    remote_rank = (rank + size / 2) % size;
    uint64_t cpus[CPU_SETSIZE / 64], used = 0;
    sched_getaffinity(0, sizeof cpus, (cpu_set_t *)cpus);
    /* Full buffering emits the line in one write, however long the measurement takes. */
    setvbuf(stdout, nullptr, _IOFBF, BUFSIZ);
    printf("{\"rank\": %d, \"oversubscribed\": %d", rank, wait_policy.oversubscribed);
    print_set("cpus", cpus[0]);
    if (strcmp(argv[1], "memory") == 0) {
        print_memory_nodes();
    } else if (strcmp(argv[1], "huge") == 0) {
        print_huge_pages();
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
#pragma omp parallel reduction(| : used) if (strcmp(argv[1], "threads") == 0)
        used |= 1U << find_most_used_cpu();
        print_set("used", used);
    }
    printf("}\n");
    return MPI_Finalize();
}
