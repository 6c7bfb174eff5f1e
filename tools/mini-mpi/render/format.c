#include "tools/mini-mpi/render/format.h"

#include <locale.h>
#include <wchar.h>

#include "tools/common/tool.h"

enum { TERMINAL_COLUMNS = 100 };

const char *format_case_title(const struct simulation *simulation)
{
    return format_text(
        "%s %s, %d rank%s%s", simulation->algorithm->collective, simulation->algorithm->name,
        simulation->rank_count, get_plural_suffix(simulation->rank_count),
        collective_has_root(simulation->kind) ? format_text(", root %d", simulation->root) : "");
}

struct text_buffer format_cell(enum collective_kind kind, struct value value)
{
    struct text_buffer result;
    if (collective_is_reduction(kind))
        return format_rank_set(value.rank_mask);
    if (kind == ALLTOALL)
        sprintf(result.text, "%d>%d", __builtin_ctzll(value.rank_mask), value.block);
    else
        sprintf(result.text, "%d", value.block);
    return result;
}

const char *get_cell_legend(enum collective_kind kind)
{
    return collective_is_reduction(kind) ? "each block lists the ranks whose data is combined in it"
           : kind == ALLTOALL            ? "a>b is the block that rank a has for rank b"
           : kind == BCAST               ? "each block is a numbered piece of the root's data"
           : kind == BARRIER ? "messages carry no data"
                             : "each block bears the number of the rank that it belongs to";
}

const char *format_cost(struct cost cost)
{
    return format_text("%g α%s%s", cost.alpha,
                       cost.beta > 0 ? format_text(" + %.4g nβ", cost.beta) : "",
                       cost.gamma > 0 ? format_text(" + %.4g nγ", cost.gamma) : "");
}

struct text_buffer format_size(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    int unit = bytes ? min(floor_log2(bytes) / 10, LENGTH(units) - 1) : 0;
    struct text_buffer result;
    sprintf(result.text, "%.4g %s", (double)bytes / (double)((int64_t)1 << 10 * unit), units[unit]);
    return result;
}

bool is_block_set_used(const struct simulation *simulation, int block_set)
{
    for (int rank = 0; rank < simulation->rank_count; rank++)
        for (int i = 0; i < simulation->block_count; i++)
            if (simulation->schedules[rank].slots[block_set * simulation->block_count + i].has_data)
                return true;
    return false;
}

const char *get_block_set_title(enum collective_kind kind, int block_set)
{
    static const char *const titles[BLOCK_SET_COUNT] = {"block", "incoming", "spare"};
    return kind == ALLTOALL && block_set == BLOCK_SET_MAIN ? "outgoing" : titles[block_set];
}

static bool is_live(struct value value)
{
    return value.rank_mask && !value.is_dead;
}

static struct text_buffer format_live_cell(const struct simulation *simulation, struct value value)
{
    return is_live(value) ? format_cell(simulation->kind, value) : (struct text_buffer){"."};
}

static void print_value_table(FILE *out, const struct simulation *simulation,
                              const struct value *const *rank_values, int block_set, int width)
{
    fprintf(out, "    %8s", get_block_set_title(simulation->kind, block_set));
    for (int i = 0; i < simulation->block_count; i++)
        fprintf(out, " %*d", width, i);
    for (int rank = 0; rank < simulation->rank_count; rank++) {
        fprintf(out, "\n    rank %2d:", rank);
        for (int i = 0; i < simulation->block_count; i++)
            fprintf(out, " %*s", width,
                    format_live_cell(simulation,
                                     rank_values[rank][block_set * simulation->block_count + i])
                        .text);
    }
    fputc('\n', out);
}

/* Prints ranges of consecutive blocks, for a table that would exceed TERMINAL_COLUMNS. */
static void print_value_ranges(FILE *out, const struct simulation *simulation, int rank,
                               const struct value *row, int block_set)
{
    bool is_labeled = collective_is_reduction(simulation->kind) || simulation->kind == ALLTOALL;
    fprintf(out, "    rank %2d, %s:", rank, get_block_set_title(simulation->kind, block_set));
    for (int first = 0, last; first < simulation->block_count; first = last + 1) {
        last = first;
        struct value value = row[first];
        if (!is_live(value))
            continue;
        while (last + 1 < simulation->block_count && is_live(row[last + 1]) &&
               row[last + 1].block == row[last].block + 1 && simulation->kind != ALLTOALL &&
               (!is_labeled || row[last + 1].rank_mask == value.rank_mask))
            last++;
        fprintf(out, last > first ? " %d..%d" : " %d", first, last);
        if (is_labeled || value.block != first)
            fprintf(out, "{%s}", format_cell(simulation->kind, value).text);
    }
    fputc('\n', out);
}

void print_rank_values(FILE *out, const struct simulation *simulation,
                       const struct value *const *rank_values)
{
    int count = simulation->block_count;
    for (int block_set = 0; block_set < BLOCK_SET_COUNT; block_set++) {
        int width = 0;
        for (int rank = 0; rank < simulation->rank_count; rank++)
            for (int i = 0; i < count; i++) {
                struct value value = rank_values[rank][block_set * count + i];
                if (is_live(value))
                    width = max(max(width, 3), strlen(format_cell(simulation->kind, value).text));
            }
        if (width == 0)
            continue;
        if (12 + count * (width + 2) <= TERMINAL_COLUMNS)
            print_value_table(out, simulation, rank_values, block_set, width + 1);
        else
            for (int rank = 0; rank < simulation->rank_count; rank++)
                print_value_ranges(out, simulation, rank, rank_values[rank] + block_set * count,
                                   block_set);
    }
}

void print_simulation_failure(const struct simulation *simulation, FILE *out)
{
    fprintf(out, "FAIL  %s\n  %s\n", format_case_title(simulation), simulation->error_message);
    if (!simulation->values || !simulation->block_count)
        return;
    const struct value *rank_values[MAX_SYMBOLIC_RANKS];
    for (int rank = 0; rank < simulation->rank_count; rank++)
        rank_values[rank] = get_rank_values(simulation, rank);
    fprintf(out, "  At that point (%s):\n", get_cell_legend(simulation->kind));
    print_rank_values(out, simulation, rank_values);
}

void write_escaped_text(FILE *out, const char *text)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    locale_t previous_locale = uselocale(utf8);
    while (*text) {
        wchar_t character;
        int length = (int)mbrtowc(&character, text, strlen(text), &(mbstate_t){0});
        /* XML forbids control characters and invalid UTF-8, even as character references. */
        if (length < 0 || character < ' ' || character == 0xfffe || character == 0xffff ||
            character > 0x10ffff)
            fputc('?', out);
        else if (length == 1 && strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fwrite(text, 1, length, out);
        text += max(length, 1);
    }
    uselocale(previous_locale);
}
