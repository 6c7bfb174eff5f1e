/* mini-mpi explain: simulates one algorithm and outputs its rounds as text, SVG or HTML. */
#include "tools/mini-mpi/command.h"
#include "tools/mini-mpi/render/trace_output.h"

int run_explain_command(const struct command *command)
{
    static const char *const extensions[] = {".txt", ".svg", ".html", nullptr};
    static void (*const writers[])(FILE *, const struct schedule_trace *) = {
        write_trace_text, write_trace_svg, write_trace_html};
    if (command->algorithm_count != 1)
        exit_with_error(STATUS_USAGE,
                        "%d algorithms are selected, but explain takes one algorithm, as in "
                        "`allreduce rab2`; see `mini-mpi list`",
                        command->algorithm_count);
    const struct algorithm *algorithm = command->algorithms[0];
    int format = max(find_output_format(command, extensions), 0);
    int rank_count = get_rank_count(command, algorithm_supports_rank_count(algorithm, 6) ? 6 : 8,
                                    MAX_SYMBOLIC_RANKS);
    if (!algorithm_supports_rank_count(algorithm, rank_count))
        exit_with_error(STATUS_USAGE, "-n is %d, but %s needs a power of two", rank_count,
                        algorithm->name);
    if (command->root && !collective_has_root(algorithm_get_kind(algorithm)))
        exit_with_error(STATUS_USAGE, "--root is %d, but %s has no root", command->root,
                        algorithm->collective);
    if (command->root >= rank_count)
        exit_with_error(STATUS_USAGE, "--root is %d, but the last rank is %d", command->root,
                        rank_count - 1);

    struct schedule_trace trace;
    bool is_correct = record_schedule_trace(&trace, algorithm, rank_count, command->root,
                                            command->bytes ? command->bytes : rank_count * KIB);
    /* An incorrect result is still shown, because the rounds help to locate the error. */
    if (trace.simulation.finished) {
        FILE *out = open_output(command->output_path);
        writers[format](out, &trace);
        close_output(out, command->output_path);
    }
    if (!is_correct)
        print_simulation_failure(&trace.simulation, stderr);
    return is_correct ? 0 : STATUS_FAILURE;
}
