/*
 * Times collectives in a real job. Each call follows a barrier, and its time is the maximum over
 * ranks. The algorithms' batches are interleaved, so that system noise affects all equally.
 */
#include "tools/mini-mpi/measure.h"

#include <math.h>
#include <stdlib.h>

#include "mini_mpi.h"
#include "mpi.h"
#include "shm/topology/topology.h"
#include "tools/mini-mpi/command.h"

enum { BATCH_COUNT = 5, MAX_CALLS = 500, PROBE_BYTES = MIB };
static const double batch_seconds = 0.004;

struct benchmark {
    struct comparison *comparison;
    int rank;
    double *input, *output;
};

static void call_collective(const struct benchmark *benchmark, int64_t bytes)
{
    const double *in = benchmark->input;
    double *out = benchmark->output;
    int total_count = (int)(bytes / (int64_t)sizeof(double)),
        block_count = total_count / benchmark->comparison->rank_count;
    MPI_Datatype type = MPI_DOUBLE;
    MPI_Comm world = MPI_COMM_WORLD;
    switch (benchmark->comparison->kind) {
    case BCAST:
        MPI_Bcast(out, total_count, type, 0, world);
        break;
    case GATHER:
        MPI_Gather(in, block_count, type, out, block_count, type, 0, world);
        break;
    case SCATTER:
        MPI_Scatter(in, block_count, type, out, block_count, type, 0, world);
        break;
    case ALLGATHER:
        MPI_Allgather(in, block_count, type, out, block_count, type, world);
        break;
    case ALLTOALL:
        MPI_Alltoall(in, block_count, type, out, block_count, type, world);
        break;
    case REDUCE:
        MPI_Reduce(in, out, total_count, type, MPI_SUM, 0, world);
        break;
    case ALLREDUCE:
        MPI_Allreduce(in, out, total_count, type, MPI_SUM, world);
        break;
    case REDUCE_SCATTER:
        MPI_Reduce_scatter_block(in, out, block_count, type, MPI_SUM, world);
        break;
    case SCAN:
        MPI_Scan(in, out, total_count, type, MPI_SUM, world);
        break;
    case EXSCAN:
        MPI_Exscan(in, out, total_count, type, MPI_SUM, world);
        break;
    default:
        MPI_Barrier(world);
    }
}

static double measure_batch(const struct benchmark *benchmark, const struct series *series,
                            int64_t bytes, int call_count)
{
    const struct algorithm **selected = &selected_algorithms[benchmark->comparison->kind];
    double times[MAX_CALLS], total = 0;
    for (int call = 0; call < call_count; call++) {
        MPI_Barrier(MPI_COMM_WORLD);
        *selected = series->algorithm;
        double start = MPI_Wtime();
        call_collective(benchmark, bytes);
        times[call] = MPI_Wtime() - start;
        *selected = nullptr;
    }
    MPI_Allreduce(MPI_IN_PLACE, times, call_count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    for (int call = 0; call < call_count; call++)
        total += times[call];
    return total / call_count;
}

static int compare_doubles(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double compute_median(double samples[BATCH_COUNT])
{
    qsort(samples, BATCH_COUNT, sizeof *samples, compare_doubles);
    return samples[BATCH_COUNT / 2];
}

static void measure_size(const struct benchmark *benchmark, int size_index)
{
    struct comparison *comparison = benchmark->comparison;
    int64_t bytes = comparison->sizes[size_index];
    int call_counts[MAX_SERIES];
    double samples[MAX_SERIES][BATCH_COUNT];
    for (int i = 0; i < comparison->series_count; i++) {
        double warmup_seconds = measure_batch(benchmark, &comparison->series[i], bytes, 2);
        call_counts[i] = (int)fmin(ceil(batch_seconds / warmup_seconds), MAX_CALLS);
    }
    for (int batch = 0; batch < BATCH_COUNT; batch++)
        for (int i = 0; i < comparison->series_count; i++)
            samples[i][batch] =
                measure_batch(benchmark, &comparison->series[i], bytes, call_counts[i]);
    for (int i = 0; i < comparison->series_count; i++)
        comparison->series[i].measured[size_index] = compute_median(samples[i]);
}

/* Returns the time of a ring shift of `bytes`, or of a local reduction if `combine` is set. */
static double measure_model_parameter(const struct benchmark *benchmark, int bytes, bool combine)
{
    int rank_count = benchmark->comparison->rank_count, call_count = bytes ? 8 : 200;
    double samples[BATCH_COUNT];
    for (int batch = 0; batch < BATCH_COUNT; batch++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int call = 0; call < call_count; call++)
            if (combine)
                MPI_Reduce_local(benchmark->input, benchmark->output, bytes / (int)sizeof(double),
                                 MPI_DOUBLE, MPI_SUM);
            else
                MPI_Sendrecv(benchmark->input, bytes, MPI_BYTE, (benchmark->rank + 1) % rank_count,
                             0, benchmark->output, bytes, MPI_BYTE,
                             (benchmark->rank + rank_count - 1) % rank_count, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        samples[batch] = (MPI_Wtime() - start) / call_count;
    }
    MPI_Allreduce(MPI_IN_PLACE, samples, BATCH_COUNT, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return compute_median(samples);
}

static int run_benchmark_rank(void *comparison)
{
    struct benchmark benchmark = {.comparison = comparison};
    MPI_Comm_rank(MPI_COMM_WORLD, &benchmark.rank);
    int size_count = benchmark.comparison->size_count;
    size_t count = max(benchmark.comparison->sizes[size_count - 1], PROBE_BYTES) / sizeof(double);
    benchmark.input = allocate(count, sizeof(double));
    benchmark.output = allocate(count, sizeof(double));
    for (size_t i = 0; i < count; i++)
        benchmark.input[i] = benchmark.output[i] = benchmark.rank + 1;

    struct cost_model *model = &benchmark.comparison->cost_model;
    if (model->alpha < 0)
        model->alpha = measure_model_parameter(&benchmark, 0, false);
    if (model->beta < 0)
        model->beta = measure_model_parameter(&benchmark, PROBE_BYTES, false) / PROBE_BYTES;
    if (model->gamma < 0)
        model->gamma = measure_model_parameter(&benchmark, PROBE_BYTES, true) / PROBE_BYTES;
    for (int size_index = 0; size_index < size_count; size_index++) {
        if (benchmark.rank == 0)
            fprintf(stderr, "timing %s (%d of %d)\n",
                    format_size(benchmark.comparison->sizes[size_index]).text, size_index + 1,
                    size_count);
        measure_size(&benchmark, size_index);
    }
    if (benchmark.rank == 0)
        mini_mpi_hand_back(benchmark.comparison, sizeof *benchmark.comparison);
    free(benchmark.input);
    free(benchmark.output);
    return 0;
}

void measure_comparison(struct comparison *comparison)
{
    if (comparison->rank_count > count_usable_cpus())
        fprintf(stderr, "note: %d ranks share %.3g CPUs here, while the model gives each its own\n",
                comparison->rank_count, count_usable_cpus());
    /* The ranks fork from this process, so loaded plug-ins and pointers remain valid. */
    struct mini_mpi_result result;
    if (mini_mpi_run_with(comparison->rank_count, run_benchmark_rank, comparison,
                          &(struct mini_mpi_options){.algo = ""}, &result) != 0)
        exit_with_error(STATUS_FAILURE, "%s", result.report);
    memcpy(comparison, result.by_rank[0].data.bytes, sizeof *comparison);
    mini_mpi_result_free(&result);
}
