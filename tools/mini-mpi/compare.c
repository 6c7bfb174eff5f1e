/* mini-mpi compare: measures algorithms and predicts their times with the α-β-γ cost model. */
#include "tools/mini-mpi/command.h"
#include "tools/mini-mpi/measure.h"

/* The simulator stores all ranks' schedules, whose total size is quadratic for a ring. */
enum { MAX_MODEL_RANKS = 1024 };

/* Typical of a cluster with a fast interconnect. */
static const struct cost_model default_cost_model = {2e-6, 0.1e-9, 0.05e-9};

static void add_series(struct comparison *comparison, const struct algorithm *algorithm)
{
    if (algorithm_get_kind(algorithm) != comparison->kind)
        exit_with_error(STATUS_USAGE,
                        "%s and %s are both selected, but compare takes one collective, as in "
                        "`compare allreduce`",
                        collective_get_name(comparison->kind), algorithm->collective);
    if (comparison->series_count == MAX_SERIES)
        exit_with_error(STATUS_USAGE, "compare takes at most %d algorithms", MAX_SERIES - 1);
    if (!algorithm_supports_rank_count(algorithm, comparison->rank_count))
        exit_with_error(STATUS_USAGE, "-n is %d, but %s needs a power of two",
                        comparison->rank_count, algorithm->name);
    struct simulation simulation;
    if (!simulation_run(&simulation, algorithm, comparison->rank_count, 0, nullptr)) {
        print_simulation_failure(&simulation, stderr);
        exit_with_error(STATUS_FAILURE,
                        "cannot compare algorithm %s, because it fails verification",
                        algorithm->name);
    }
    comparison->series[comparison->series_count++] =
        (struct series){.name = algorithm->name, .algorithm = algorithm, .cost = simulation.cost};
    simulation_free(&simulation);
}

static void choose_sizes(struct comparison *comparison, int64_t max_bytes)
{
    int64_t min_bytes = (int64_t)sizeof(double) *
                        (collective_is_splittable(comparison->kind) ? 1 : comparison->rank_count);
    if (comparison->is_measured && max_bytes > 1024 * MIB)
        exit_with_error(STATUS_USAGE, "--bytes is %s, but must be at most 1 GiB without --model",
                        format_size(max_bytes).text);
    comparison->sizes[comparison->size_count++] = comparison->kind == BARRIER ? 0 : min_bytes;
    for (int64_t size = 4 * min_bytes; comparison->kind != BARRIER && size <= max_bytes; size *= 4)
        comparison->sizes[comparison->size_count++] = size;
}

static void predict_times(struct comparison *comparison)
{
    struct cost_model *model = &comparison->cost_model;
    model->alpha = model->alpha < 0 ? default_cost_model.alpha : model->alpha;
    model->beta = model->beta < 0 ? default_cost_model.beta : model->beta;
    model->gamma = model->gamma < 0 ? default_cost_model.gamma : model->gamma;
    for (int i = 0; i < comparison->series_count; i++) {
        struct series *series = &comparison->series[i];
        double per_byte = series->cost.beta * model->beta + series->cost.gamma * model->gamma;
        for (int size_index = 0; size_index < comparison->size_count; size_index++)
            series->predicted[size_index] = series->cost.alpha * model->alpha +
                                            (double)comparison->sizes[size_index] * per_byte;
    }
}

int run_compare_command(const struct command *command)
{
    static const char *const extensions[] = {".txt", ".svg", ".csv", nullptr};
    static void (*const writers[])(FILE *, const struct comparison *) = {
        write_comparison_text, write_comparison_svg, write_comparison_csv};
    int format = find_output_format(command, extensions);
    struct comparison comparison = {
        .kind = algorithm_get_kind(command->algorithms[0]),
        .rank_count =
            get_rank_count(command, command->predict_only ? MAX_MODEL_RANKS : 4, MAX_MODEL_RANKS),
        .is_measured = !command->predict_only,
        .cost_model = command->cost_model,
    };
    if (comparison.rank_count < 2)
        exit_with_error(STATUS_USAGE, "-n is 1, but compare requires at least 2 ranks");
    choose_sizes(&comparison, command->bytes          ? command->bytes
                              : command->predict_only ? 512 * MIB
                                                      : 8 * MIB);
    if (comparison.is_measured)
        comparison.series[comparison.series_count++].name = "shared";
    for (int i = 0; i < command->algorithm_count; i++)
        add_series(&comparison, command->algorithms[i]);
    if (comparison.is_measured)
        measure_comparison(&comparison);
    predict_times(&comparison);

    write_comparison_text(stdout, &comparison);
    if (format >= 0) {
        FILE *out = open_output(command->output_path);
        writers[format](out, &comparison);
        close_output(out, command->output_path);
    }
    return 0;
}
