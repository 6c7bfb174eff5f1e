/*
 * Write a collective algorithm as a schedule: a function that lists the steps of one rank.
 * The same text is run (mpiexec --algo), drawn (mini-mpi explain) and checked (mini-mpi verify).
 *
 * A schedule refers to numbered blocks, never to addresses, datatypes or sizes. Each rank has its
 * own version of each block, or none yet:
 *
 *                      blocks   a rank starts with        and must end with
 *     bcast            any      all, at the root          all
 *     reduce           any      all                       all, combined, at the root
 *     allreduce        any      all                       all, combined
 *     scan, exscan     any      all                       all, combined over the ranks so far
 *     scatter          ranks    all, at the root          block(rank)
 *     gather           ranks    block(rank)               all, at the root
 *     allgather        ranks    block(rank)               all
 *     reduce_scatter   ranks    all                       block(rank), combined
 *     alltoall         ranks    outgoing(i), for rank i   incoming(i), from rank i
 *     barrier          0
 *
 * Sends and receives are like MPI_Isend and MPI_Irecv, and end_round is like MPI_Waitall. What a
 * rank sends to one peer in one round travels as one message, in the order listed. Blocks may
 * differ in size, so receive each under the number that it was sent under.
 */
#ifndef MINI_MPI_SCHEDULE_H
#define MINI_MPI_SCHEDULE_H

/* Consecutive blocks. Make one with the functions below. */
struct span {
    int first, count, block_set;
};

enum step_kind { STEP_SEND, STEP_RECEIVE, STEP_RECEIVE_AND_COMBINE, STEP_COPY, STEP_COMBINE };

struct schedule {
    int rank, ranks;
    int root;   /* 0 if the collective has none */
    int blocks; /* the number of blocks */
    const struct schedule_calls *calls;
};

/* The functions below call the library through this table, so a plug-in need not link to it. */
struct schedule_calls {
    void (*transfer)(struct schedule *s, enum step_kind kind, int peer, struct span span);
    void (*local)(struct schedule *s, enum step_kind kind, struct span from, struct span to);
    void (*end_round)(struct schedule *s);
    void (*cut_into)(struct schedule *s, int count);
    void (*follow)(struct schedule *s, const char *collective, const char *name);
};

/* A call that does not satisfy an algorithm's `needs` falls back to another algorithm. */
enum {
    NEEDS_COMMUTATIVE = 1,  /* combines operands out of rank order */
    NEEDS_EQUAL_BLOCKS = 2, /* no `v` or `w` form, and no MPI_Reduce_scatter */
    NEEDS_POWER_OF_TWO = 4, /* the number of ranks */
};

struct algorithm {
    const char *collective; /* as in the table above */
    const char *name;
    const char *idea; /* a one-line summary; optional */
    const char *cost; /* for p ranks and n bytes in all blocks together; optional */
    unsigned needs;
    void (*build)(struct schedule *s);
};

/* A plug-in ends with: MINI_MPI_ALGORITHM = {.collective = ..., .name = ..., .build = ...}; */
#define MINI_MPI_ALGORITHM                                                                         \
    __attribute__((visibility("default"))) const struct algorithm mini_mpi_algorithm_v1

/* Naming blocks */

enum { BLOCK_SET_MAIN, BLOCK_SET_INCOMING, BLOCK_SET_SPARE, BLOCK_SET_COUNT };

static inline struct span blocks(int first, int count)
{
    return (struct span){first, count, BLOCK_SET_MAIN};
}

static inline struct span block(int index)
{
    return blocks(index, 1);
}

static inline struct span all_blocks(const struct schedule *s)
{
    return blocks(0, s->blocks);
}

/* For an empty message, which only synchronizes. */
static inline struct span no_blocks(void)
{
    return blocks(0, 0);
}

/* Temporary storage for a second version of `span`. It is allocated only while in use. */
static inline struct span spare(struct span span)
{
    return (struct span){span.first, span.count, BLOCK_SET_SPARE};
}

static inline struct span outgoing(int destination)
{
    return block(destination);
}

static inline struct span incoming(int source)
{
    return (struct span){source, 1, BLOCK_SET_INCOMING};
}

/* `index` modulo the number of ranks, never negative. */
static inline int wrap(const struct schedule *s, int index)
{
    int remainder = index % s->ranks;
    return remainder < 0 ? remainder + s->ranks : remainder;
}

/* Steps */

/*
 * Splits the data into `count` even blocks; the default is one. Allowed before the first step, in
 * the collectives whose block count is "any" in the table above.
 */
static inline void cut_into(struct schedule *s, int count)
{
    s->calls->cut_into(s, count);
}

static inline void send_to(struct schedule *s, int peer, struct span span)
{
    s->calls->transfer(s, STEP_SEND, peer, span);
}

/* Replaces this rank's version of the blocks. */
static inline void receive_from(struct schedule *s, int peer, struct span span)
{
    s->calls->transfer(s, STEP_RECEIVE, peer, span);
}

/*
 * Combines the peer's version of `span` with this rank's when the round ends, so the round may also
 * send `span`. The lower rank's version is the left operand. Peers are combined in the order
 * listed.
 */
static inline void receive_and_combine(struct schedule *s, int peer, struct span span)
{
    s->calls->transfer(s, STEP_RECEIVE_AND_COMBINE, peer, span);
}

/* Waits for this round's messages. An empty round is free, and keeps ranks aligned in figures. */
static inline void end_round(struct schedule *s)
{
    s->calls->end_round(s);
}

/* to = from, immediately. */
static inline void copy_blocks(struct schedule *s, struct span from, struct span to)
{
    s->calls->local(s, STEP_COPY, from, to);
}

/* right = left op right, immediately. */
static inline void combine_blocks(struct schedule *s, struct span left, struct span right)
{
    s->calls->local(s, STEP_COMBINE, left, right);
}

/* Adds the steps of one of the algorithms that `mini-mpi list` shows. */
static inline void follow(struct schedule *s, const char *collective, const char *name)
{
    s->calls->follow(s, collective, name);
}

#endif
