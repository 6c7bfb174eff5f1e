/* mini_mpi's extensions to MPI: jobs embedded in an ordinary program, and threads as ranks. */
#ifndef MINI_MPI_H
#define MINI_MPI_H

#include <stddef.h>

#include "mpi.h"

#define MINI_MPI_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Forks `ranks` processes that each call rank_main(arg) with MPI initialized, and waits for them.
 * Returns 0, or the status of the first failure: the result of rank_main, the error code of
 * MPI_Abort, or 128 plus a signal number. The caller itself must not have called MPI_Init.
 */
int mini_mpi_run(int ranks, int (*rank_main)(void *), void *arg);

/* A zero field selects the default, which the MINI_MPI_* variable of that name sets. */
struct mini_mpi_options {
    double timeout;   /* seconds, after which the job ends with status 124 */
    const char *algo; /* as for mpiexec --algo */
    int capture;      /* store each rank's stdout and stderr in the result */
    int quiet;        /* print nothing: neither the ranks' output nor the report */
    int tag_output;   /* begin each printed line with "[rank] " */
    int check;        /* as for mpiexec --check */
    long seed;        /* as for mpiexec --shuffle */
    long explore;     /* as for mpiexec --explore; the result is that of the last run */
};

enum mini_mpi_ending {
    MINI_MPI_SUCCEEDED,
    MINI_MPI_BROKEN,  /* the job could not be started, or its output could not be written */
    MINI_MPI_EXITED,  /* a rank returned or exited with a failure, or exited without finalizing */
    MINI_MPI_ABORTED, /* MPI_Abort, or a fatal MPI error */
    MINI_MPI_KILLED,  /* a rank was killed by a signal */
    MINI_MPI_TIMED_OUT,
    MINI_MPI_DEADLOCKED /* no rank could make progress; the status is 123 */
};

/* Never NULL, aligned for any type, and followed by a zero byte that `size` does not count. */
struct mini_mpi_bytes {
    char *bytes;
    size_t size;
};

struct mini_mpi_rank_result {
    struct mini_mpi_bytes data;           /* from mini_mpi_hand_back */
    struct mini_mpi_bytes output, errors; /* stdout and stderr, with the option `capture` */
};

struct mini_mpi_result {
    int status;
    enum mini_mpi_ending ending;
    int rank;     /* the rank that failed first, or -1 */
    int signal;   /* for MINI_MPI_KILLED */
    long seed;    /* the job's --shuffle seed, or 0 */
    char *report; /* the error message, which is then not printed; empty on success */
    int ranks;
    struct mini_mpi_rank_result *by_rank;
};

/* mini_mpi_run with options and a result, either of which may be NULL. */
int mini_mpi_run_with(int ranks, int (*rank_main)(void *), void *arg,
                      const struct mini_mpi_options *options, struct mini_mpi_result *result);

void mini_mpi_result_free(struct mini_mpi_result *result);

/* In an embedded rank: appends to the rank's `data` in the result, even if the job fails later. */
void mini_mpi_hand_back(const void *data, size_t size);

/*
 * Collective over `parent`, under MPI_THREAD_MULTIPLE. Makes a communicator in which this process
 * has `my_num_ep` ranks, and gives it a handle for each, for one thread to use and to free. The
 * rank of out[i] is i plus the number of endpoints on lower ranks of `parent`.
 */
int MPIX_Comm_create_endpoints(MPI_Comm parent, int my_num_ep, MPI_Info info, MPI_Comm out[]);

#ifdef __cplusplus
}
#endif

#endif
