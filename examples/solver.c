// Solves a dense linear system A x = b by conjugate gradients, and checks the answer.
//
//     mpicc solver.c -o solver && mpiexec -n 4 ./solver
//
// Each rank stores a strip of A's columns and the corresponding block of every vector.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 840, MAX_ITERATIONS = 200 }; // 840 is divisible by 1 to 8
static const double TOLERANCE = 1e-8;

static int rank, rank_count, width;

// Symmetric, and positive definite because it is diagonally dominant.
static double get_matrix_entry(int row, int column)
{
    return row == column ? 4 + row % 5 : 1.0 / ((row - column) * (row - column));
}

static double get_exact_solution(int row)
{
    return row % 7 - 3;
}

static double *allocate_doubles(int count)
{
    double *values = calloc(count, sizeof *values);
    if (!values) {
        perror("calloc");
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    return values;
}

// Rank 0 builds the problem. MPI_Pack extracts each rank's strip from the row-major matrix.
static void build_problem(double *strips, double *b)
{
    double *matrix = allocate_doubles(N * N);
    for (int row = 0; row < N; row++) {
        for (int column = 0; column < N; column++) {
            matrix[row * N + column] = get_matrix_entry(row, column);
            b[row] += get_matrix_entry(row, column) * get_exact_solution(column);
        }
    }
    MPI_Datatype strip;
    MPI_Type_vector(N, width, N, MPI_DOUBLE, &strip);
    MPI_Type_commit(&strip);
    for (int owner = 0; owner < rank_count; owner++) {
        int position = 0;
        MPI_Pack(&matrix[owner * width], 1, strip, &strips[owner * N * width],
                 N * width * sizeof(double), &position, MPI_COMM_WORLD);
    }
    MPI_Type_free(&strip);
    free(matrix);
}

// MPI_Scatter sends each rank its strip and its block of b.
static void scatter_problem(double *strip, double *b)
{
    double *strips = rank == 0 ? allocate_doubles(N * N) : NULL;
    double global_b[N] = {0};
    if (strips)
        build_problem(strips, global_b);
    MPI_Scatter(strips, N * width * sizeof(double), MPI_PACKED, strip, N * width, MPI_DOUBLE, 0,
                MPI_COMM_WORLD);
    MPI_Scatter(global_b, width, MPI_DOUBLE, b, width, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    free(strips);
}

// Each strip contributes to every row. MPI_Reduce_scatter_block sums and distributes the rows.
static void multiply_matrix_vector(const double *strip, const double *vector, double *product)
{
    double partial[N] = {0};
    for (int row = 0; row < N; row++)
        for (int i = 0; i < width; i++)
            partial[row] += strip[row * width + i] * vector[i];
    MPI_Reduce_scatter_block(partial, product, width, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

// MPI_Allreduce returns the same sum on every rank, so all ranks stop at the same iteration.
static double compute_dot_product(const double *a, const double *b)
{
    double sum = 0;
    for (int i = 0; i < width; i++)
        sum += a[i] * b[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

// Starts from x = 0, where the residual is b. Returns the number of iterations.
static int solve_system(const double *strip, double *residual, double *x)
{
    double direction[N] = {0}, product[N];
    double norm = compute_dot_product(residual, residual), old_norm = norm;
    int iteration_count = 0;
    for (; norm > TOLERANCE * TOLERANCE && iteration_count < MAX_ITERATIONS; iteration_count++) {
        for (int i = 0; i < width; i++)
            direction[i] = residual[i] + norm / old_norm * direction[i];
        multiply_matrix_vector(strip, direction, product);
        double step = norm / compute_dot_product(direction, product);
        for (int i = 0; i < width; i++) {
            x[i] += step * direction[i];
            residual[i] -= step * product[i];
        }
        old_norm = norm;
        norm = compute_dot_product(residual, residual);
    }
    return iteration_count;
}

// Every rank reads all blocks of x with MPI_Get. Returns the number of incorrect values.
static int count_errors(double *x)
{
    double global_x[N] = {0};
    MPI_Win window;
    MPI_Win_create(x, width * sizeof *x, sizeof *x, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    for (int owner = 0; owner < rank_count; owner++)
        MPI_Get(&global_x[owner * width], width, MPI_DOUBLE, owner, 0, width, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);

    int error_count = 0;
    for (int row = 0; row < N; row++) {
        double error = global_x[row] - get_exact_solution(row);
        error_count += !(-TOLERANCE < error && error < TOLERANCE);
    }
    return error_count;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    if (N % rank_count != 0) {
        fprintf(stderr, "N = %d is not divisible by the rank count %d\n", N, rank_count);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    width = N / rank_count;

    double *strip = allocate_doubles(N * width), b[N], x[N] = {0};
    scatter_problem(strip, b);
    int iteration_count = solve_system(strip, b, x);
    int error_count = count_errors(x);
    if (error_count > 0)
        printf("Rank %d: %d of %d unknowns are wrong\n", rank, error_count, N);
    else if (rank == 0)
        printf("Solved %d unknowns on %d ranks in %d iterations; all are right to within %g\n", N,
               rank_count, iteration_count, TOLERANCE);
    free(strip);
    MPI_Finalize();
    return error_count > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
