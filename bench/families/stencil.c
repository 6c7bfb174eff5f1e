/*
 * One Jacobi sweep with a halo exchange. The size is the side of the grid, which is cut into strips
 * of columns, so that halos are strided.
 */
#include "bench/benchmark.h"

static int height, width, pitch; /* of this rank's strip; the pitch includes both halos */
static int left, right;
static MPI_Datatype column;

/*
 * Each sweep averages the neighbors and adds 1, so a linear function increases by 1 and a stale
 * halo is detected.
 */
static double get_expected_value(const struct trial *trial, int y, int x)
{
    return (double)trial->call_count + (trial->rank * width + x) + 3.0 * y;
}

static void open_stencil(struct trial *trial)
{
    height = trial->size;
    width = (trial->size + trial->rank_count - 1) / trial->rank_count;
    pitch = width + 2;
    left = trial->rank > 0 ? trial->rank - 1 : MPI_PROC_NULL;
    right = trial->rank + 1 < trial->rank_count ? trial->rank + 1 : MPI_PROC_NULL;
    allocate_buffers(trial, (height + 2) * pitch, (height + 2) * pitch);
    for (int y = 1; y <= height; y++)
        write_ramp(&trial->in[y * pitch + 1], width, get_expected_value(trial, y, 1));
    MPI_Type_vector(height, 1, pitch, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
}

static void set_boundary(const struct trial *trial, double *grid)
{
    write_ramp(grid, pitch, get_expected_value(trial, 0, 0));
    write_ramp(&grid[(height + 1) * pitch], pitch, get_expected_value(trial, height + 1, 0));
    for (int y = 1; y <= height && left == MPI_PROC_NULL; y++)
        grid[y * pitch] = get_expected_value(trial, y, 0);
    for (int y = 1; y <= height && right == MPI_PROC_NULL; y++)
        grid[y * pitch + width + 1] = get_expected_value(trial, y, width + 1);
}

static void run_jacobi_sweep(struct trial *trial)
{
    double *grid = trial->in, *next = trial->out, *first_row = grid + pitch;
    MPI_Request requests[4];
    MPI_Irecv(&first_row[0], 1, column, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&first_row[width + 1], 1, column, right, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(&first_row[1], 1, column, left, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&first_row[width], 1, column, right, 0, MPI_COMM_WORLD, &requests[3]);
    set_boundary(trial, grid);
    wait_for_all(4, requests);
    for (int y = 1; y <= height; y++)
        for (int i = y * pitch + 1; i <= y * pitch + width; i++)
            next[i] = (grid[i - 1] + grid[i + 1] + grid[i - pitch] + grid[i + pitch]) / 4 + 1;
    trial->in = next;
    trial->out = grid;
}

static void check_stencil(struct trial *trial)
{
    for (int y = 1; y <= height; y++)
        check_ramp(&trial->in[y * pitch + 1], width, get_expected_value(trial, y, 1), 1);
}

static void close_stencil(struct trial *)
{
    MPI_Type_free(&column);
}

const struct benchmark stencil_benchmarks[] = {
    {"stencil", open_stencil, nullptr, run_jacobi_sweep, check_stencil, .close = close_stencil},
    {0},
};
