/* mini-mpi verify: simulates each rank count and root in ascending order, until one fails. */
#include "tools/mini-mpi/command.h"
#include "tools/mini-mpi/render/format.h"

/* Returns the NEEDS_* flags of `algorithm` that exclude calls with min_ranks to max_ranks ranks. */
static unsigned get_limiting_needs(const struct algorithm *algorithm, int min_ranks, int max_ranks)
{
    enum collective_kind kind = algorithm_get_kind(algorithm);
    unsigned needs = collective_is_reduction(kind) ? NEEDS_COMMUTATIVE : 0;
    if (!collective_is_splittable(kind) && kind != BARRIER)
        needs |= NEEDS_EQUAL_BLOCKS;
    for (int rank_count = min_ranks; rank_count <= max_ranks; rank_count++)
        if (!algorithm_supports_rank_count(algorithm, rank_count))
            needs |= NEEDS_POWER_OF_TWO;
    return needs & algorithm->needs;
}

static void print_result_line(const struct algorithm *algorithm, int case_count, unsigned needs)
{
    printf("%s  %s %s: %d case%s", case_count ? "ok  " : "skip", algorithm->collective,
           algorithm->name, case_count, get_plural_suffix(case_count));
    for (unsigned need = NEEDS_COMMUTATIVE; need <= NEEDS_POWER_OF_TWO; need *= 2)
        if (needs & need)
            printf("%s %s", needs & (need - 1) ? " and" : "; needs", algorithm_describe_need(need));
    putchar('\n');
}

/* Returns the number of cases checked, or -1 after reporting the first that fails. */
static int verify_cases(const struct algorithm *algorithm, int min_ranks, int max_ranks)
{
    int case_count = 0;
    bool rooted = collective_has_root(algorithm_get_kind(algorithm));
    for (int rank_count = min_ranks; rank_count <= max_ranks; rank_count++)
        for (int root = 0; root < (rooted ? rank_count : 1) &&
                           algorithm_supports_rank_count(algorithm, rank_count);
             root++) {
            struct simulation simulation;
            bool is_correct = simulation_run(&simulation, algorithm, rank_count, root, nullptr);
            if (!is_correct)
                print_simulation_failure(&simulation, stdout);
            simulation_free(&simulation);
            if (!is_correct)
                return -1;
            case_count++;
        }
    return case_count;
}

int run_verify_command(const struct command *command)
{
    int max_ranks = get_rank_count(command, MAX_SYMBOLIC_RANKS, MAX_SYMBOLIC_RANKS);
    int min_ranks = command->rank_count ? max_ranks : 1, failure_count = 0;
    bool checked = false, limited = false;
    for (int i = 0; i < command->algorithm_count; i++) {
        const struct algorithm *algorithm = command->algorithms[i];
        int case_count = verify_cases(algorithm, min_ranks, max_ranks);
        unsigned needs = get_limiting_needs(algorithm, min_ranks, max_ranks);
        if (case_count >= 0)
            print_result_line(algorithm, case_count, needs);
        fflush(stdout);
        failure_count += case_count < 0;
        checked |= case_count != 0;
        limited |= needs != 0;
    }
    if (!checked)
        exit_with_error(STATUS_USAGE,
                        "-n is %d, but %s needs a power of two, so nothing was checked", max_ranks,
                        command->algorithms[0]->name);
    if (failure_count) {
        printf("%d of %d failed.\n", failure_count, command->algorithm_count);
        return STATUS_FAILURE;
    }
    if (limited)
        printf("Right only for calls that meet the needs above, on %s%d rank%s",
               command->rank_count ? "" : "at most ", max_ranks, get_plural_suffix(max_ranks));
    else
        printf("Right for %s%d rank%s, every root and every count",
               command->rank_count ? "" : "1 to ", max_ranks, get_plural_suffix(max_ranks));
    puts(": no deadlock, race or unwritten data.");
    return 0;
}
