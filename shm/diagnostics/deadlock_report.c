/* Formats the ranks' published wait states as the report of a deadlock or a timeout. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "shm/base/hash.h"
#include "shm/diagnostics/deadlock.h"
#include "shm/diagnostics/symbolize.h"
#include "shm/job/control_block.h"
#include "shm/sync/backoff.h"

enum {
    MAX_CYCLE_RANKS_SHOWN = 8,
    MAX_RANGES_SHOWN = 16,
    MAX_SIMILAR_SHOWN = 8,
    REPORT_SOFT_LIMIT = REPORT_BYTES - WAIT_TEXT_BYTES - 512
};

struct job_view {
    struct job_control_block *control;
    int rank_count;
    int64_t now;
};

/* Null unless `rank` has recently published a wait. At a timeout it may still be writing `text`. */
static const struct blocked_state *find_current_wait(const struct job_view *job, int rank)
{
    const struct blocked_state *blocked = get_blocked_state(job->control, job->rank_count, rank);
    bool is_current = job->control->deadlocked || blocked->blocked_sequence ||
                      job->now - blocked->heartbeat_ns < 3 * (int64_t)BLOCKED_THRESHOLD_NS;
    return job->control->slots[rank].state == RANK_JOINED && is_current && *blocked->text ? blocked
                                                                                          : nullptr;
}

/* Cycles in the wait-for graph */

/* Depth-first search. Stores a cycle in `path` and returns its length, or returns 0. */
static int find_cycle(const struct job_view *job, int *path)
{
    struct {
        int edges_tried;
        int depth; /* from 1 while on the path, and -1 afterwards */
    } *nodes = allocate(job->rank_count, sizeof *nodes);
    int length = 0;
    for (int start = 0; start < job->rank_count && !length; start++) {
        int depth = 0;
        if (!nodes[start].depth)
            path[depth++] = start;
        while (depth > 0 && !length) {
            int rank = path[depth - 1];
            const struct blocked_state *blocked = find_current_wait(job, rank);
            nodes[rank].depth = depth;
            if (!blocked || nodes[rank].edges_tried >= blocked->awaited_count) {
                nodes[rank].depth = -1;
                depth--;
                continue;
            }
            int next = blocked->awaited[nodes[rank].edges_tried++];
            if (nodes[next].depth == 0) {
                path[depth++] = next;
            } else if (nodes[next].depth > 0) {
                length = depth - nodes[next].depth + 1;
                memmove(path, path + depth - length, length * sizeof *path);
            }
        }
    }
    free(nodes);
    return length;
}

static void print_cycle(FILE *out, const struct job_view *job)
{
    int *path = allocate(job->rank_count, sizeof *path), length = find_cycle(job, path);
    if (length == 1)
        fprintf(out, "\n  cycle: rank %d waits for itself", *path);
    if (length > 1) {
        fprintf(out, "\n  cycle: rank %d", *path);
        for (int i = 1; i < length; i++)
            if (i < MAX_CYCLE_RANKS_SHOWN || i == length - 1)
                fprintf(out, " -> %d", path[i]);
            else if (i == MAX_CYCLE_RANKS_SHOWN)
                fputs(" -> ...", out);
        fprintf(out, " -> %d, each waiting for the next", *path);
    }
    free(path);
}

/* Rank states */

static void print_rank_state(FILE *out, const struct job_view *job, int rank)
{
    static const char *const states[] = {[RANK_STARTED] = "not in MPI_Init yet",
                                         [RANK_JOINED] = "running, and not waiting in MPI",
                                         [RANK_LEFT] = "past MPI_Finalize",
                                         [RANK_EXITED] = "exited"};
    const struct blocked_state *blocked = get_blocked_state(job->control, job->rank_count, rank);
    enum rank_state state = job->control->slots[rank].state;
    if (find_current_wait(job, rank) ||
        (blocked->finalized && state != RANK_JOINED && *blocked->text))
        fprintf(out, "%.*s", WAIT_TEXT_BYTES, blocked->text);
    else
        fputs(states[state], out);
}

struct report_entry {
    const char *text;      /* null once printed */
    uint64_t pattern_hash; /* equal for texts that differ only in peers, tags and other numbers */
    int similar_shown;
};

static uint64_t hash_text_pattern(const char *text)
{
    uint64_t hash = 0;
    for (bool in_marker = false; *text != '\3'; text++) {
        in_marker = *text == '\1' || (in_marker && *text != '\2');
        if (in_marker || !isdigit((unsigned char)*text))
            hash = hash_append(hash, *text);
    }
    return hash;
}

/*
 * Prints the ranks whose text equals that of `first` as one group, and clears their entries. After
 * MAX_SIMILAR_SHOWN groups with one pattern_hash, the remaining ranks with that hash form a single
 * group, so that an outlier in a large job stays visible.
 */
static void print_rank_group(FILE *out, struct report_entry *entries, int rank_count, int first)
{
    const struct report_entry representative = entries[first];
    bool *in_group = allocate(rank_count + 1, sizeof *in_group);
    int count = 0, range_count = 0, different_count = 0;
    for (int rank = first; rank < rank_count; rank++) {
        struct report_entry *entry = &entries[rank];
        if (!entry->text)
            continue;
        bool similar = entry->pattern_hash == representative.pattern_hash,
             same = strcmp(entry->text, representative.text) == 0;
        entry->similar_shown += similar;
        in_group[rank] = same || (similar && representative.similar_shown >= MAX_SIMILAR_SHOWN);
        count += in_group[rank];
        different_count += in_group[rank] && !same;
        if (in_group[rank])
            entry->text = nullptr;
    }
    fputs(count == 1 ? "\n  rank " : "\n  ranks ", out);
    for (int low = first, high; low < rank_count && range_count <= MAX_RANGES_SHOWN;
         low = high + 1) {
        for (high = low; in_group[high] && in_group[high + 1];)
            high++;
        if (in_group[low] && range_count++ == MAX_RANGES_SHOWN)
            fprintf(out, ",... (%d in all)", count);
        else if (in_group[low])
            fprintf(out, high > low ? "%s%d-%d" : "%s%d", low > first ? "," : "", low, high);
    }
    fprintf(out, different_count ? ", each with its own numbers; rank %d: " : ": ", first);
    for (const char *text = representative.text; *text; text++)
        fprintf(out, *text == '\n' ? "%c      " : "%c", *text);
    free(in_group);
}

char *format_wait_states(struct job_control_block *control, int rank_count)
{
    const struct job_view job = {control, rank_count, get_time_ns()};
    char *marked, *report;
    FILE *out = open_text_stream(&marked);
    for (int rank = 0; rank < rank_count; rank++) {
        print_rank_state(out, &job, rank);
        fputs("\n\3", out);
    }
    fclose(out);

    out = open_text_stream(&report);
    print_cycle(out, &job);
    char *resolved = resolve_location_markers(marked), *next = resolved;
    struct report_entry *entries = allocate(rank_count, sizeof *entries);
    const char *next_marked = marked;
    for (int rank = 0; rank < rank_count; rank++) {
        entries[rank] =
            (struct report_entry){.text = next, .pattern_hash = hash_text_pattern(next_marked)};
        next_marked = strchr(next_marked, '\3') + 1;
        next = strstr(next, "\n\3");
        *next = '\0';
        next += 2;
    }
    int omitted_count = 0;
    for (int rank = 0; rank < rank_count; rank++)
        if (entries[rank].text && ftell(out) < REPORT_SOFT_LIMIT)
            print_rank_group(out, entries, rank_count, rank);
        else
            omitted_count += entries[rank].text != nullptr;
    if (omitted_count)
        fprintf(out, "\n  and %d more ranks", omitted_count);
    fclose(out);
    free(entries);
    free(resolved);
    free(marked);
    return report;
}
