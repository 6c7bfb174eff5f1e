/* Transposes a matrix that is cut into strips of rows, and adds 1 to it. The size is its side. */
#include "bench/benchmark.h"

/* A strip is stored as one square tile for each rank. */
static int tile_side, tile_doubles;

static double get_initial_value(int row, int column)
{
    return 65536.0 * row + column;
}

static void open_transpose(struct trial *trial)
{
    tile_side = (trial->size + trial->rank_count - 1) / trial->rank_count;
    tile_doubles = tile_side * tile_side;
    allocate_buffers(trial, trial->rank_count * tile_doubles, trial->rank_count * tile_doubles);
    for (int tile = 0; tile < trial->rank_count; tile++)
        for (int y = 0; y < tile_side; y++)
            write_ramp(&trial->in[tile * tile_doubles + y * tile_side], tile_side,
                       get_initial_value(trial->rank * tile_side + y, tile * tile_side));
}

static void run_transpose(struct trial *trial)
{
    MPI_Alltoall(trial->in, tile_doubles, MPI_DOUBLE, trial->out, tile_doubles, MPI_DOUBLE,
                 MPI_COMM_WORLD);
    for (int tile = 0; tile < trial->rank_count; tile++) {
        const double *from = trial->out + tile * tile_doubles;
        double *to = trial->in + tile * tile_doubles;
        for (int y = 0; y < tile_side; y++)
            for (int x = 0; x < tile_side; x++)
                to[y * tile_side + x] = from[x * tile_side + y] + 1;
    }
}

static void check_transpose(struct trial *trial)
{
    bool is_transposed = trial->call_count % 2;
    for (int tile = 0; tile < trial->rank_count; tile++) {
        for (int y = 0; y < tile_side; y++) {
            int row = trial->rank * tile_side + y, column = tile * tile_side;
            double start =
                is_transposed ? get_initial_value(column, row) : get_initial_value(row, column);
            check_ramp(&trial->in[tile * tile_doubles + y * tile_side], tile_side,
                       start + (double)trial->call_count,
                       is_transposed ? get_initial_value(1, 0) : 1);
        }
    }
}

const struct benchmark transpose_benchmarks[] = {
    {"transpose", open_transpose, nullptr, run_transpose, .check = check_transpose},
    {0},
};
