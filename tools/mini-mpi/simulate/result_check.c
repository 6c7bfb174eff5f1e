/* The expected output of each collective, and its comparison with a simulation's values. */
#include "tools/mini-mpi/simulate/simulator.h"

static uint64_t make_prefix_mask(int rank_count)
{
    return rank_count == MAX_SYMBOLIC_RANKS ? UINT64_MAX : ((uint64_t)1 << rank_count) - 1;
}

static struct value get_expected_value(const struct simulation *simulation, int rank, int index)
{
    switch (simulation->kind) {
    case BCAST:
    case SCATTER:
        return (struct value){(uint64_t)1 << simulation->root, .block = index};
    case GATHER:
    case ALLGATHER:
        return (struct value){(uint64_t)1 << index, .block = index};
    case ALLTOALL:
        return (struct value){(uint64_t)1 << index, .block = rank};
    case SCAN:
        return (struct value){make_prefix_mask(rank + 1), .block = index};
    case EXSCAN:
        return (struct value){make_prefix_mask(rank), .block = index};
    default:
        return (struct value){make_prefix_mask(simulation->rank_count), .block = index};
    }
}

static void check_output_block(struct simulation *simulation, int rank, int index)
{
    const struct compiled_schedule *compiled = &simulation->schedules[rank];
    int slot = compiled->output_span.block_set * simulation->block_count + index;
    struct value actual = get_rank_values(simulation, rank)[slot];
    struct value expected = get_expected_value(simulation, rank, index);
    if (actual.rank_mask != expected.rank_mask || actual.block != expected.block)
        simulation_fail(simulation, "wrong result: as %s, rank %d holds %s instead of %s",
                        schedule_format_slot(compiled, slot).text, rank,
                        describe_value(compiled->kind, actual).text,
                        describe_value(compiled->kind, expected).text);
    else if (actual.has_duplicate)
        simulation_fail(simulation, "wrong result: in %s, rank %d counts some rank's data twice",
                        schedule_format_slot(compiled, slot).text, rank);
    else if (actual.misordered_left_rank && !(simulation->algorithm->needs & NEEDS_COMMUTATIVE))
        simulation_fail(simulation,
                        "wrong order: rank %d holds %s with rank %d's operand to the left of rank "
                        "%d's, but the algorithm does not set NEEDS_COMMUTATIVE",
                        rank, schedule_format_slot(compiled, slot).text,
                        actual.misordered_left_rank, actual.misordered_right_rank);
}

void check_results(struct simulation *simulation, const uint64_t *dependency_masks)
{
    for (int rank = 0; rank < simulation->rank_count; rank++) {
        struct span output = simulation->schedules[rank].output_span;
        for (int i = 0; i < output.count && !simulation->error_message; i++)
            check_output_block(simulation, rank, output.first + i);
        uint64_t missing_ranks = make_prefix_mask(simulation->rank_count) & ~dependency_masks[rank];
        if (simulation->kind == BARRIER && missing_ranks)
            simulation_fail(simulation,
                            "wrong result: rank %d may leave before rank %d has entered", rank,
                            __builtin_ctzll(missing_ranks));
    }
}
