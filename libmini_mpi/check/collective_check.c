#include "libmini_mpi/check/collective_check.h"

#include "libmini_mpi/check/message_metadata.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/datatype/predefined.h"
#include "libmini_mpi/p2p/endpoints.h"
#include "libmini_mpi/topo/topology.h"

/* The datatype and size that one rank sends to a peer, or expects from a peer. */
struct transfer_signature {
    arena_ref metadata; /* 0 if there is no transfer */
    int64_t bytes;
};

enum { INLINE_SIGNATURE_COUNT = 32 };

struct collective_check {
    struct comm *comm;
    bool is_neighborhood;
    int source_count;
    struct transfer_signature own;       /* sent to every peer, unless send_varies is set */
    struct transfer_signature *outgoing; /* by destination, if send_varies is set */
    struct transfer_signature *calls;    /* each source's `own` */
    struct transfer_signature *incoming; /* by source */
    struct transfer_signature *expected;
    struct request *exchanges[2];
    struct transfer_signature inline_storage[INLINE_SIGNATURE_COUNT];
};

struct buffer get_argument_block(const struct buffer_argument *argument, int index)
{
    const struct irregular_buffer *irregular = argument->irregular;
    struct buffer block = {argument->first.address, argument->first.count, argument->first.type};
    if (!argument->block_count)
        return (struct buffer){nullptr, 0, DATATYPE(BYTE)};
    if (!irregular)
        return block;
    block.count = get_count(irregular->counts, index);
    block.type = irregular->types ? irregular->types[index] : irregular->type;
    int64_t displacement =
        irregular->displacements.values ? get_count(irregular->displacements, index) : 0;
    block.address = (void *)((intptr_t)irregular->address +
                             (irregular->types ? displacement : displacement * block.type->extent));
    return block;
}

static struct transfer_signature
make_transfer_signature(const struct collective_arguments *arguments,
                        const struct buffer_argument *argument, int index)
{
    struct buffer block = get_argument_block(argument, index);
    return (struct transfer_signature){
        metadata_get_for_call(block.type, arguments->root, arguments->op),
        buffer_get_bytes(&block)};
}

static void list_transfer_signatures(const struct collective_arguments *arguments,
                                     const struct buffer_argument *argument,
                                     struct transfer_signature *signatures, int count)
{
    struct transfer_signature signature = {};
    for (int i = 0; i < count; i++) {
        if (i == 0 || argument->irregular)
            signature = make_transfer_signature(arguments, argument, i);
        signatures[i] = signature;
    }
}

static COLD FILE *begin_mismatch_diagnostic(const struct collective_check *check,
                                            const char *subject)
{
    FILE *diagnostic = diagnostic_begin();
    fprintf(diagnostic, "the ranks disagree on %s", subject);
    print_comm(diagnostic, check->comm);
    fputs(": ", diagnostic);
    print_rank(diagnostic, check->comm->local ? check->comm->local : check->comm,
               check->comm->rank);
    return diagnostic;
}

static void print_source_rank(FILE *diagnostic, const struct collective_check *check, int source)
{
    const struct comm *comm = check->comm;
    fputs(", but ", diagnostic);
    print_rank(diagnostic, comm,
               check->is_neighborhood ? comm->topology->sources.ranks[source] : source);
}

static void compare_collective_calls(const struct collective_check *check, int error)
{
    const struct message_metadata *own = arena_get_address(check->own.metadata);
    if (error != MPI_SUCCESS) {
        FILE *diagnostic = begin_mismatch_diagnostic(check, "a collective on ");
        fprintf(diagnostic,
                " called %s, but another rank is creating or using a communicator, window or file",
                own->call);
        diagnostic_abort(diagnostic);
    }
    for (int i = 0; i < check->source_count; i++) {
        if (!check->calls[i].metadata)
            continue;
        const struct message_metadata *other = arena_get_address(check->calls[i].metadata);
        if (other->call_hash == own->call_hash)
            continue;
        FILE *diagnostic = begin_mismatch_diagnostic(check, "a collective on ");
        fprintf(diagnostic, " called %s", own->call);
        print_source_rank(diagnostic, check, i);
        fprintf(diagnostic, " called %s", other->call);
        diagnostic_abort(diagnostic);
    }
}

static void compare_transfer_signatures(const struct collective_check *check)
{
    for (int i = 0; i < check->source_count; i++) {
        struct transfer_signature expected = check->expected[i], incoming = check->incoming[i];
        if (!expected.metadata || !incoming.metadata)
            continue;
        const struct message_metadata *own = arena_get_address(expected.metadata),
                                      *other = arena_get_address(incoming.metadata);
        if (expected.bytes == incoming.bytes &&
            metadata_signatures_match(own, other, expected.bytes))
            continue;
        FILE *diagnostic = begin_mismatch_diagnostic(check, "the data of a collective on ");
        fputs(" expects ", diagnostic);
        print_message_elements(diagnostic, own, expected.bytes);
        fprintf(diagnostic, " in %s", own->call);
        print_source_rank(diagnostic, check, i);
        fputs(" sends ", diagnostic);
        print_message_elements(diagnostic, other, incoming.bytes);
        fprintf(diagnostic, " in %s", other->call);
        diagnostic_abort(diagnostic);
    }
}

/* Exchanging signatures */

static bool uses_intracomm_exchange(const struct collective_check *check)
{
    return !check->is_neighborhood && !check->comm->local;
}

static int exchange_per_peer_signatures(const struct collective_check *check, struct coll_form form)
{
    struct buffer outgoing = {check->outgoing, sizeof(struct transfer_signature), DATATYPE(BYTE)},
                  incoming = {check->incoming, sizeof(struct transfer_signature), DATATYPE(BYTE)};
    if (!check->is_neighborhood)
        return coll_alltoall(outgoing.address, incoming.address, outgoing.count, check->comm, form);
    return mpi_neighbor_alltoall(&outgoing, &incoming, check->comm, form);
}

/* Every collective starts with this exchange, so that mismatched calls still communicate. */
static int exchange_call_signatures(struct collective_check *check, struct coll_form form)
{
    if (!uses_intracomm_exchange(check))
        return exchange_per_peer_signatures(check, form);
    return coll_allgather_for_check(&check->own, check->calls, sizeof(struct transfer_signature),
                                    check->comm, form);
}

static bool needs_second_exchange(const struct collective_check *check)
{
    return check->incoming != check->calls;
}

static void init_collective_check(struct collective_check *check,
                                  const struct collective_arguments *arguments)
{
    struct comm *comm = arguments->comm;
    int source_count = arguments->is_neighborhood ? topology_get_indegree(comm) : comm->peer_count;
    int destination_count =
        arguments->is_neighborhood ? topology_get_outdegree(comm) : comm->peer_count;
    check->comm = comm;
    check->is_neighborhood = arguments->is_neighborhood;
    check->source_count = source_count;
    check->own = make_transfer_signature(
        arguments, destination_count ? &arguments->send : &(struct buffer_argument){}, 0);
    size_t signature_count = 3 * (size_t)source_count + destination_count;
    check->calls = signature_count <= INLINE_SIGNATURE_COUNT
                       ? check->inline_storage
                       : reallocate(nullptr, signature_count, sizeof(struct transfer_signature));
    memset(check->calls, 0, signature_count * sizeof(struct transfer_signature));
    check->expected = check->calls + source_count;
    check->incoming =
        check->calls +
        (uses_intracomm_exchange(check) && arguments->send_varies ? 2 * source_count : 0);
    check->outgoing = check->calls + 3 * source_count;
    if (!uses_intracomm_exchange(check) || arguments->send_varies)
        list_transfer_signatures(arguments, &arguments->send, check->outgoing, destination_count);
    if (arguments->receive.block_count && arguments->has_single_source)
        check->expected[arguments->source] =
            make_transfer_signature(arguments, &arguments->receive, 0);
    else if (arguments->receive.block_count)
        list_transfer_signatures(arguments, &arguments->receive, check->expected, source_count);
    object_retain(&comm->object);
}

static void finish_collective_check(struct collective_check *check)
{
    compare_transfer_signatures(check);
    if (check->calls != check->inline_storage)
        free(check->calls);
    object_release(&check->comm->object);
}

/* The check of a nonblocking collective: an internal request that only progress advances. */

struct check_request {
    struct request request;
    struct collective_check check;
};

static bool advance_check_request(struct request *request)
{
    struct collective_check *check = &((struct check_request *)request)->check;
    struct request **exchanges = check->exchanges;
    if (request_await_child(request, exchanges[0]))
        return false;
    if (exchanges[0]) {
        compare_collective_calls(check, request_finish(exchanges[0], nullptr));
        exchanges[0] = nullptr;
    }
    if (request_await_child(request, exchanges[1]))
        return false;
    request_finish(exchanges[1], nullptr);
    finish_collective_check(check);
    get_p2p_endpoint(request->object.endpoint)->outstanding_count -=
        request->object.endpoint != &main_endpoint;
    request_complete(request);
    return true;
}

static void start_nonblocking_check(const struct collective_arguments *arguments)
{
    static const struct request_class class = {.advance = advance_check_request};
    struct check_request *self =
        request_create(&class, sizeof *self, arguments->comm->object.endpoint, nullptr);
    struct collective_check *check = &self->check;
    init_collective_check(check, arguments);
    check->exchanges[0] = check->exchanges[1] = &request_done;
    exchange_call_signatures(check, (struct coll_form){COLL_NONBLOCKING, &check->exchanges[0]});
    if (needs_second_exchange(check))
        exchange_per_peer_signatures(check,
                                     (struct coll_form){COLL_NONBLOCKING, &check->exchanges[1]});
    /*
     * Count it as outstanding, or it could outlive an extra endpoint's last call and block
     * finalize.
     */
    get_p2p_endpoint(arguments->comm->object.endpoint)->outstanding_count +=
        arguments->comm->object.endpoint != &main_endpoint;
    request_schedule(&self->request);
    advance_check_request(&self->request);
    object_release(&self->request.object);
}

bool verify_collective_call(const struct collective_arguments *arguments, struct coll_form form)
{
    /* The collective itself reports such a communicator as an error. */
    const struct comm *comm = arguments->comm;
    if (!comm->team->members || (arguments->is_neighborhood && !comm->topology))
        return false;
    if (form.mode == COLL_NONBLOCKING) {
        start_nonblocking_check(arguments);
        return false;
    }
    struct collective_check check;
    init_collective_check(&check, arguments);
    compare_collective_calls(&check, exchange_call_signatures(&check, BLOCKING));
    if (needs_second_exchange(&check))
        exchange_per_peer_signatures(&check, BLOCKING);
    finish_collective_check(&check);
    return true;
}
