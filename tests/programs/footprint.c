/*
 * Usage: footprint idle|alltoall. After an allreduce and an alltoall, or neither, each rank prints
 * memory in KiB: the arena's (rank 0 only), its private pages and its page tables.
 *
 * Or footprint staging: rank 0 of 2 prints by how many KiB long transfers make the arena grow.
 */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static long read_status_kib(const char *field)
{
    char text[4096] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    if (read(fd, text, sizeof text - 1) <= 0)
        exit(1);
    close(fd);
    return strtol(strstr(text, field) + strlen(field), nullptr, 10);
}

static long get_arena_kib(void)
{
    for (int fd = 0; fd < 64; fd++) {
        char path[64], name[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        struct stat status;
        if (readlink(path, name, sizeof name - 1) > 0 && strstr(name, "memfd:mini_mpi") &&
            fstat(fd, &status) == 0)
            return status.st_blocks / 2;
    }
    exit(1);
}

static void require_true(int condition)
{
    if (!condition)
        MPI_Abort(MPI_COMM_WORLD, 3);
}

static void print_staging_growth(int rank)
{
    enum { COUNT = 2 << 20, BYTES = 2 * sizeof(int) * COUNT };
    int *in = memset(malloc(BYTES), 1, BYTES), *out = memset(malloc(BYTES), 2, BYTES);
    MPI_Barrier(MPI_COMM_WORLD);
    long before = get_arena_kib();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Sendrecv(in, COUNT, MPI_INT, 1 - rank, 0, out, COUNT, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Scatter(in, COUNT, MPI_INT, out, COUNT, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Allreduce(in, out, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Reduce_scatter_block(in, out, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%ld\n", get_arena_kib() - before);
    free(in);
    free(out);
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require_true(argc == 2);
    if (strcmp(argv[1], "staging") == 0) {
        print_staging_growth(rank);
        return MPI_Finalize();
    }
    if (strcmp(argv[1], "alltoall") == 0) {
        int sum;
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        require_true(sum == size * (size - 1) / 2);
        static int out[4096], in[4096];
        for (int peer = 0; peer < size; peer++)
            out[peer] = rank * size + peer;
        MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
        for (int peer = 0; peer < size; peer++)
            require_true(in[peer] == peer * size + rank);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    printf("%ld %ld %ld\n", rank ? 0 : get_arena_kib(), read_status_kib("RssAnon:"),
           read_status_kib("VmPTE:"));
    return MPI_Finalize();
}
