/*
 * A template for an algorithm of your own. Copy it to mine.c and edit build_allreduce. Then:
 *
 *     mini-mpi verify ./mine.c
 *     mini-mpi explain ./mine.c -n 8
 *     mini-mpi compare allreduce ./mine.c
 *     mpicc -shared -fPIC mine.c -o mine.so
 *     mpiexec -n 4 --algo allreduce=./mine.so ./program
 *
 * mini_mpi_schedule.h lists the steps, and each collective's input and output blocks.
 */
#include <mini_mpi_schedule.h>

/* Called once per rank, to list the steps of rank s->rank. */
static void build_allreduce(struct schedule *s)
{
    int left = wrap(s, s->rank - 1), right = wrap(s, s->rank + 1);
    cut_into(s, s->ranks);

    /* Reduce-scatter: each block travels around the ring, and each rank adds its operand. */
    for (int k = 0; k < s->ranks - 1; k++) {
        send_to(s, right, block(wrap(s, s->rank - k)));
        receive_and_combine(s, left, block(wrap(s, left - k)));
        end_round(s);
    }
    /* Allgather: each reduced block travels around the ring to every rank. */
    for (int k = 0; k < s->ranks - 1; k++) {
        send_to(s, right, block(wrap(s, right - k)));
        receive_from(s, left, block(wrap(s, s->rank - k)));
        end_round(s);
    }
}

MINI_MPI_ALGORITHM = {
    .collective = "allreduce",
    .name = "mine",
    .idea = "twice round a ring",
    .needs = NEEDS_COMMUTATIVE,
    .build = build_allreduce,
};
