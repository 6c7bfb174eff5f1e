/*
 * A conjugate-gradient solve of a shifted five-point Laplacian, timed per iteration. The size is
 * the side of the grid, which is cut into strips of rows.
 */
#include "bench/benchmark.h"

#include <math.h>
#include <string.h>

enum { ITERATION_COUNT = 30, VECTOR_COUNT = 5 };

/* A vector is a strip with a halo row above and below and a zero at the end of each row. */
static int grid_size, row_count, pitch, length;
static double *solution, *rhs, *residual, *direction, *product;

static void open_solver(struct trial *trial)
{
    grid_size = trial->size;
    row_count = (grid_size + trial->rank_count - 1) / trial->rank_count;
    pitch = grid_size + 1;
    length = row_count * pitch;
    int spacing = length + 2 * pitch;
    allocate_buffers(trial, VECTOR_COUNT * spacing, 0);
    double **vectors[VECTOR_COUNT] = {&solution, &rhs, &residual, &direction, &product};
    for (int i = 0; i < VECTOR_COUNT; i++)
        *vectors[i] = trial->in + i * spacing + pitch;
    trial->operation_count = ITERATION_COUNT;
}

static void apply_laplacian(const struct trial *trial, double *restrict vector,
                            double *restrict result)
{
    int above = trial->rank > 0 ? trial->rank - 1 : MPI_PROC_NULL;
    int below = trial->rank + 1 < trial->rank_count ? trial->rank + 1 : MPI_PROC_NULL;
    MPI_Request requests[4];
    MPI_Irecv(vector - pitch, grid_size, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(vector + length, grid_size, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(vector, grid_size, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(vector + length - pitch, grid_size, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
              &requests[3]);
    wait_for_all(4, requests);
    for (int row = 0; row < row_count; row++)
        for (int i = row * pitch; i < row * pitch + grid_size; i++)
            result[i] = 5 * vector[i] - vector[i - 1] - vector[i + 1] - vector[i - pitch] -
                        vector[i + pitch];
}

static double compute_dot_product(const double *a, const double *b)
{
    /* Independent partial sums, because the compiler may not reorder floating-point additions. */
    enum { LANES = 8 };
    double sums[LANES] = {}, total = 0;
    int i = 0;
    for (; i + LANES <= length; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (; i < length; i++)
        total += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

static double get_expected_solution(const struct trial *trial, int i)
{
    return i % pitch == grid_size ? 0 : (double)((trial->version + trial->rank + i) % 7);
}

static void write_problem(struct trial *trial)
{
    for (int i = 0; i < length; i++)
        solution[i] = get_expected_solution(trial, i);
    apply_laplacian(trial, solution, rhs);
}

static void solve_system(struct trial *trial)
{
    memset(solution, 0, length * sizeof(double));
    memcpy(residual, rhs, length * sizeof(double));
    memcpy(direction, rhs, length * sizeof(double));
    double norm = compute_dot_product(residual, residual);
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        apply_laplacian(trial, direction, product);
        double step = norm / compute_dot_product(direction, product);
        for (int i = 0; i < length; i++) {
            solution[i] += step * direction[i];
            residual[i] -= step * product[i];
        }
        double old_norm = norm;
        norm = compute_dot_product(residual, residual);
        for (int i = 0; i < length; i++)
            direction[i] = residual[i] + norm / old_norm * direction[i];
    }
}

static void check_solution(struct trial *trial)
{
    for (int i = 0; i < length; i++)
        require_condition(fabs(solution[i] - get_expected_solution(trial, i)) < 1e-5,
                          "wrong solution");
}

const struct benchmark conjugate_gradient_benchmarks[] = {
    {"conjugate-gradient", open_solver, write_problem, solve_system, .check = check_solution},
    {0},
};
