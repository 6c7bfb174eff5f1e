/* Renders a schedule trace as plain text. */
#include "tools/common/tool.h"
#include "tools/mini-mpi/render/trace_output.h"

const char *format_trace_totals(const struct schedule_trace *trace)
{
    int64_t sent_blocks = 0;
    for (int i = 0; i < trace->message_count; i++)
        sent_blocks += trace->messages[i].block_count;
    double sent_vectors = (double)sent_blocks / (double)max(trace->simulation.block_count, 1);
    return format_text("%d round%s, %d message%s, %.0f bytes%s", trace->round_count,
                       get_plural_suffix(trace->round_count), trace->message_count,
                       get_plural_suffix(trace->message_count), sent_vectors * (double)trace->bytes,
                       sent_blocks ? format_text(" (%.4g n, for n = %s)", sent_vectors,
                                                 format_size(trace->bytes).text)
                                   : "");
}

void write_message(FILE *out, const struct schedule_trace *trace, const struct message *message)
{
    const struct compiled_schedule *compiled = &trace->simulation.schedules[message->source];
    fprintf(out, "%d → %d:%s", message->source, message->dest,
            message->block_count ? "" : " a signal");
    int end = schedule_find_message_end(compiled, message->send_step), block_set = -1;
    for (int index = message->send_step; index < end;) {
        int first = compiled->steps[index].first, count = compiled->steps[index].count;
        for (index++; index < end && compiled->steps[index].first == first + count &&
                      compiled->steps[index].first % max(compiled->schedule.blocks, 1);
             index++)
            count += compiled->steps[index].count;
        if (count == 0)
            continue;
        if (first / compiled->schedule.blocks == block_set) {
            fputc(',', out);
        } else {
            block_set = first / compiled->schedule.blocks;
            bool is_main_set = block_set == BLOCK_SET_MAIN && compiled->kind != ALLTOALL;
            fprintf(out, " %s%s ", get_block_set_title(compiled->kind, block_set),
                    is_main_set ? get_plural_suffix(message->block_count) : "");
        }
        first %= compiled->schedule.blocks;
        fprintf(out, count > 1 ? "%d-%d" : "%d", first, first + count - 1);
    }
    if (trace->simulation.schedules[message->dest].steps[message->receive_step].kind ==
        STEP_RECEIVE_AND_COMBINE)
        fputs(", combined", out);
}

void write_trace_text(FILE *out, const struct schedule_trace *trace)
{
    const struct simulation *simulation = &trace->simulation;
    const struct algorithm *algorithm = simulation->algorithm;
    fprintf(out, "%s%s%s\n(%s)\n", format_case_title(simulation), algorithm->idea ? ": " : "",
            algorithm->idea ? algorithm->idea : "", get_cell_legend(simulation->kind));
    for (int round = 0; round <= trace->round_count; round++) {
        const struct round_state *round_state = &trace->rounds[round];
        if (round || simulation->block_count)
            fprintf(out, round ? "\nRound %d\n" : "\nStart\n", round);
        for (int i = 0; i < round_state->message_count; i++) {
            fputs("  ", out);
            write_message(out, trace, &round_state->messages[i]);
            fputc('\n', out);
        }
        print_rank_values(out, simulation, round_state->rank_values);
    }
    fprintf(out, "\nIn all: %s\nTime:   %s\n", format_trace_totals(trace),
            format_cost(trace->simulation.cost));
}
