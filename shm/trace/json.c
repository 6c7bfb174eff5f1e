/*
 * Perfetto requires the slices ("X") of a thread to nest, and draws a flow ("s" to "f") between the
 * innermost slices that are open at its two ends. So an instant becomes a slice of INSTANT_NS with
 * the flow event in its middle, and a slice that may not nest is asynchronous ("b" to "e").
 */
#include "shm/trace/json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { INSTANT_NS = 2 };

struct flow_start {
    uint64_t key;
    int64_t time;
    int rank, thread;
};

struct json_printer {
    const struct job_trace *trace;
    FILE *out;
    struct flow_start *flow_starts; /* sorted by key, then by time */
    int64_t flow_start_count;
    int64_t last_id; /* of flows and asynchronous slices */
};

const struct trace_event *trace_get_next_event(const struct job_trace *trace, int rank,
                                               uint64_t *cursor)
{
    const struct trace_log *log = trace_get_rank_log(trace, rank);
    uint64_t capacity = trace_get_capacity(trace->rank_count), last = log->event_count;
    if (last - *cursor > capacity)
        *cursor = last - capacity;
    while (*cursor < last) {
        const struct trace_entry *entry = &log->ring[++*cursor % capacity];
        const struct trace_event *event = &entry->event;
        /* Validates every field, since a rank that crashed may have corrupted its log. */
        if (entry->sequence_number == *cursor && event->kind <= TRACE_FLOW_END &&
            event->name < TRACE_MAX_NAMES && event->comm < TRACE_MAX_NAMES &&
            event->start >= trace->start && event->start <= trace->end)
            return event;
    }
    return nullptr;
}

/* Returns the byte length of the character at `text`, or 0 if it is not well-formed UTF-8. */
static int get_utf8_length(const unsigned char *text)
{
    static const uint32_t min_code[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*text < 0x80)
        return 1;
    int bytes = *text >= 0xf8 ? 0 : *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : *text >= 0xc0 ? 2 : 0;
    uint32_t code = *text & (0x7fU >> bytes);
    for (int i = 1; i < bytes; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code < min_code[bytes] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0
                                                                                          : bytes;
}

/* Prints a JSON string without its quotes. Also escapes markup, as traces get embedded in HTML. */
static void print_escaped_name(FILE *out, const struct trace_name *name)
{
    unsigned char text[TRACE_NAME_BYTES + 1] = {};
    memcpy(text, name->text, TRACE_NAME_BYTES);
    for (const unsigned char *next = text; *next;) {
        int bytes = get_utf8_length(next);
        if (!bytes || *next < ' ' || strchr("\"\\<>&", *next))
            fprintf(out, "\\u%04x", bytes ? *next : 0xfffd);
        else
            fwrite_unlocked(next, 1, bytes, out);
        next += max(bytes, 1);
    }
}

/* Prints `ns` in microseconds. Avoids %f, which follows the locale. */
static void print_time(FILE *out, const char *field, int64_t ns)
{
    fprintf(out, ",\"%s\":%" PRId64 ".%03d", field, ns / 1000, (int)(ns % 1000));
}

static void print_event_header(const struct json_printer *printer, char phase, int rank, int thread,
                               int64_t time)
{
    fprintf(printer->out, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d", phase, rank, thread);
    print_time(printer->out, "ts", time - printer->trace->start);
}

static void print_event_arguments(FILE *out, const struct trace_event *event,
                                  const struct trace_name *names)
{
    bool is_message = event->kind >= TRACE_FLOW_START;
    fputs(",\"args\":{", out);
    if (is_message)
        fprintf(out, "\"%s\":%d,\"tag\":%d,\"bytes\":%" PRId64,
                event->kind == TRACE_FLOW_START ? "to" : "from", event->peer, event->tag,
                event->bytes);
    else
        fprintf(out, "\"%s\":%d", event->kind == TRACE_CALL ? "calls" : "step", event->number);
    if (event->comm) {
        fputs(",\"comm\":\"", out);
        print_escaped_name(out, &names[event->comm]);
        fputc('"', out);
    }
    fputs(is_message || event->end ? "}}" : ",\"unfinished\":true}}", out);
}

/* Prints `event` with `phase` 'X', 'b' or 'e'. */
static void print_slice(const struct json_printer *printer, char phase, int rank,
                        const struct trace_event *event)
{
    static const char *const categories[] = {"call", "step", "step", "message", "message"};
    const struct trace_name *names = trace_get_rank_log(printer->trace, rank)->names;
    FILE *out = printer->out;
    int64_t end = event->kind >= TRACE_FLOW_START ? event->start + INSTANT_NS
                  : event->end                    ? max(event->end, event->start)
                                                  : printer->trace->end;
    print_event_header(printer, phase, rank, event->thread, phase == 'e' ? end : event->start);
    if (phase == 'X')
        print_time(out, "dur", end - event->start);
    else
        fprintf(out, ",\"id2\":{\"local\":\"%#" PRIx64 "\"}", printer->last_id);
    fprintf(out, ",\"cat\":\"%s\",\"name\":\"", categories[event->kind]);
    print_escaped_name(out, &names[event->name]);
    fputc('"', out);
    print_event_arguments(out, event, names);
}

/* Flows */

static int compare_flow_starts(const void *first, const void *second)
{
    const struct flow_start *a = first, *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->time > b->time) - (a->time < b->time);
}

static void collect_flow_starts(struct json_printer *printer)
{
    int64_t capacity = 1024, count = 0;
    struct flow_start *list = allocate(capacity, sizeof *list);
    for (int rank = 0; rank < printer->trace->rank_count; rank++) {
        uint64_t cursor = 0;
        for (const struct trace_event *event;
             (event = trace_get_next_event(printer->trace, rank, &cursor));) {
            if (count == capacity)
                list = reallocate(list, capacity *= 2, sizeof *list);
            if (event->kind == TRACE_FLOW_START)
                list[count++] =
                    (struct flow_start){event->flow_key, event->start, rank, event->thread};
        }
    }
    qsort(list, count, sizeof *list, compare_flow_starts);
    printer->flow_starts = list;
    printer->flow_start_count = count;
}

/* Keys are reused, so returns the latest start before `flow_end`. Null if it was overwritten. */
static const struct flow_start *find_flow_start(const struct json_printer *printer,
                                                const struct trace_event *flow_end)
{
    struct flow_start latest = {.key = flow_end->flow_key, .time = flow_end->start};
    int64_t low = 0, high = printer->flow_start_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (compare_flow_starts(&printer->flow_starts[middle], &latest) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low && printer->flow_starts[low - 1].key == latest.key ? &printer->flow_starts[low - 1]
                                                                  : nullptr;
}

static void print_flow(struct json_printer *printer, int rank, const struct trace_event *flow_end)
{
    const struct flow_start *start = find_flow_start(printer, flow_end);
    if (!start)
        return;
    const char *name = flow_end->name ? "message" : "piece";
    printer->last_id++;
    print_event_header(printer, 's', start->rank, start->thread, start->time + INSTANT_NS / 2);
    fprintf(printer->out, ",\"cat\":\"flow\",\"name\":\"%s\",\"id\":%" PRId64 "}", name,
            printer->last_id);
    print_event_header(printer, 'f', rank, flow_end->thread, flow_end->start + INSTANT_NS / 2);
    fprintf(printer->out, ",\"cat\":\"flow\",\"name\":\"%s\",\"id\":%" PRId64 ",\"bp\":\"e\"}",
            name, printer->last_id);
}

static void print_rank_events(struct json_printer *printer, int rank)
{
    fprintf(
        printer->out,
        "%s\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"rank %d\"}},"
        "\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_sort_index\",\"args\":{\"sort_index\":%d}}",
        rank ? "," : "", rank, rank, rank, rank);
    uint64_t cursor = 0;
    for (const struct trace_event *event;
         (event = trace_get_next_event(printer->trace, rank, &cursor));) {
        if (event->kind == TRACE_ASYNC_STEP) {
            printer->last_id++;
            print_slice(printer, 'b', rank, event);
            print_slice(printer, 'e', rank, event);
        } else if (event->name) {
            print_slice(printer, 'X', rank, event);
        }
        if (event->kind == TRACE_FLOW_END)
            print_flow(printer, rank, event);
    }
}

void trace_print_json(const struct job_trace *trace, FILE *out)
{
    struct json_printer printer = {.trace = trace, .out = out};
    collect_flow_starts(&printer);
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
    for (int rank = 0; rank < trace->rank_count; rank++)
        print_rank_events(&printer, rank);
    fputs("\n]}\n", out);
    free(printer.flow_starts);
}
