#include "libmini_mpi/check/leak_check.h"

#include "libmini_mpi/check/checksum.h"
#include "libmini_mpi/check/collective_check.h"
#include "libmini_mpi/check/message_metadata.h"
#include "libmini_mpi/check/side_table.h"
#include "libmini_mpi/core/handle.h"
#include "libmini_mpi/datatype/predefined.h"
#include "libmini_mpi/p2p/endpoints.h"
#include "libmini_mpi/p2p/unexpected.h"

enum { MAX_LISTED_ITEMS = 8 };

/* The call that created `object`. Its name is null if the program never received a handle. */
static struct call_site *get_allocation_site(const struct object *object)
{
    static struct side_table sites;
    return side_table_get_value(&sites, object, sizeof(struct call_site));
}

void record_allocation_site(const struct object *object)
{
    *get_allocation_site(object) = get_call_site();
}

/* Returns the object in handle slot `index` and sets `origin`, or null if there is none to free. */
static struct object *find_unfreed_object(uint32_t index, struct call_site *origin)
{
    const struct handle_slot *slot = &handles.slots[index];
    if (slot->kind == OBJECT_NONE || slot->reference_count == 0)
        return nullptr;
    /* The standard forbids freeing the types of MPI_Type_create_f90_*. */
    if (slot->kind == OBJECT_DATATYPE && datatype_is_f90((const struct datatype *)slot->object))
        return nullptr;
    const struct request *request = (const struct request *)slot->object;
    *origin = slot->kind == OBJECT_REQUEST ? (struct call_site){request->call_name, request->caller}
                                           : *get_allocation_site(slot->object);
    return origin->name ? slot->object : nullptr;
}

/* Errors */

struct finalize_report {
    FILE *diagnostic;
    int count;
};

/* Counts an item and starts its line. Returns false beyond MAX_LISTED_ITEMS. */
static bool begin_report_item(struct finalize_report *report)
{
    if (report->count++ == 0) {
        report->diagnostic = diagnostic_begin();
        print_call_site(report->diagnostic, get_call_site());
        fputs("  was called with operations pending:", report->diagnostic);
    }
    if (report->count <= MAX_LISTED_ITEMS)
        fputs("\n  ", report->diagnostic);
    return report->count <= MAX_LISTED_ITEMS;
}

static void abort_if_reported(const struct finalize_report *report)
{
    if (report->count > MAX_LISTED_ITEMS)
        fprintf(report->diagnostic, "\n  and %d more", report->count - MAX_LISTED_ITEMS);
    if (report->count)
        diagnostic_abort(report->diagnostic);
}

static void check_unfinished_requests(void)
{
    struct finalize_report report = {};
    for (uint32_t i = 0; i <= handles.mask; i++) {
        struct call_site origin;
        const struct object *object = find_unfreed_object(i, &origin);
        bool is_message = object && object->kind == OBJECT_MESSAGE;
        bool is_active_request = object && object->kind == OBJECT_REQUEST &&
                                 ((const struct request *)object)->state != REQUEST_INACTIVE;
        if (!(is_message || is_active_request) || !begin_report_item(&report))
            continue;
        fputs(is_message ? "the message of " : "the request of ", report.diagnostic);
        print_call_site(report.diagnostic, origin);
        fputs(is_message ? " was never received" : " was never completed", report.diagnostic);
    }
    abort_if_reported(&report);
}

static void list_unreceived_messages(struct finalize_report *report, struct endpoint *endpoint)
{
    while (endpoint_make_progress(endpoint)) {
    }
    list_for_each(link, &endpoint->matcher.unexpected_queue) {
        const struct unexpected_message *message =
            container_of(link, struct unexpected_message, entry.queue_link);
        struct message_address address;
        if (!get_unexpected_address(message, &address) || !begin_report_item(report))
            continue;
        fputs("a message", report->diagnostic);
        print_message_address(report->diagnostic, "from", &address);
        fputs(" was never received", report->diagnostic);
        if (message->metadata)
            fprintf(report->diagnostic, "; it was sent by %s",
                    ((struct message_metadata *)arena_get_address(message->metadata))->call);
    }
}

static void check_unreceived_messages(void)
{
    struct finalize_report report = {};
    for (struct endpoint *endpoint = &main_endpoint; endpoint;
         endpoint = get_next_endpoint(endpoint)) {
        call_enter_endpoints(&endpoint, 1);
        list_unreceived_messages(&report, endpoint);
        call_exit();
    }
    abort_if_reported(&report);
}

/* Warnings */

struct leak {
    struct call_site origin;
    enum object_kind kind;
    int count;
};

static char *describe_leaks(void)
{
    struct leak leaks[MAX_LISTED_ITEMS];
    int site_count = 0, unlisted_count = 0;
    for (uint32_t i = 0; i <= handles.mask; i++) {
        struct call_site origin;
        const struct object *object = find_unfreed_object(i, &origin);
        if (!object || call_state.session_count)
            continue;
        int index = 0;
        while (index < site_count && memcmp(&leaks[index].origin, &origin, sizeof origin) != 0)
            index++;
        if (index == site_count && site_count < MAX_LISTED_ITEMS)
            leaks[site_count++] = (struct leak){origin, object->kind, 0};
        *(index < MAX_LISTED_ITEMS ? &leaks[index].count : &unlisted_count) += 1;
    }
    char *description;
    FILE *text = open_text_stream(&description);
    for (const struct leak *leak = leaks; leak < leaks + site_count; leak++) {
        fprintf(text, "\n  %s from %s", kind_traits[leak->kind].noun, leak->origin.name);
        write_location_marker(text, leak->origin.caller);
        if (leak->count > 1)
            fprintf(text, ", %d times", leak->count);
    }
    if (unlisted_count)
        fprintf(text, "\n  and %d more", unlisted_count);
    fclose(text);
    return description;
}

/* Collective. Of the ranks that have identical leaks, only the lowest prints the warning. */
static void print_leak_warning(void)
{
    char *leaks = describe_leaks();
    uint64_t checksum =
        compute_buffer_checksum(&(struct buffer){leaks, strlen(leaks), DATATYPE(BYTE)});
    uint64_t *checksums = allocate(comm_world.size, sizeof *checksums);
    coll_allgather(&checksum, checksums, sizeof checksum, &comm_world, BLOCKING);
    int lower_rank_count = 0, higher_rank_count = 0;
    for (int rank = 0; rank < comm_world.size; rank++) {
        lower_rank_count += checksums[rank] == checksum && rank < comm_world.rank;
        higher_rank_count += checksums[rank] == checksum && rank > comm_world.rank;
    }
    if (*leaks && !lower_rank_count) {
        char *resolved = resolve_location_markers(leaks), suffix[32] = "";
        if (higher_rank_count)
            snprintf(suffix, sizeof suffix, " and %d more", higher_rank_count);
        fprintf(stderr, "mini_mpi: check: warning: rank %d%s never freed:%s\n", comm_world.rank,
                suffix, resolved);
        free(resolved);
    }
    free(checksums);
    free(leaks);
}

void report_finalize_leaks(void)
{
    /* While a session is open, the remaining requests and messages may belong to it. */
    bool is_last_finalize = !call_state.session_count;
    if (is_last_finalize)
        check_unfinished_requests();
    /* After this barrier, every message that other ranks have sent has arrived. */
    verify_collective_call(&(struct collective_arguments){.comm = &comm_world, .root = NO_ROOT},
                           BLOCKING);
    if (is_last_finalize)
        check_unreceived_messages();
    print_leak_warning();
}
