#include "libmini_mpi/p2p/finalize_state.h"

/* An endpoint's mailbox in the arena, with the finalization state that its peers read. */
struct p2p_mailbox {
    struct mailbox mailbox;
    _Atomic uint64_t closed_context_end; /* no send will start in a context below this */
    _Atomic int waiter_id_end;           /* above the id of each endpoint that has read it */
};
static_assert(sizeof(struct p2p_mailbox) <= MAILBOX_RESERVED_BYTES);

static struct p2p_mailbox *get_p2p_mailbox(struct mailbox *mailbox)
{
    return container_of(mailbox, struct p2p_mailbox, mailbox);
}

/*
 * The sender stores closed_context_end and then loads waiter_id_end. The receiver stores
 * waiter_id_end and then loads closed_context_end. All four accesses are seq_cst, so at least one
 * side sees the other's store.
 */

void announce_sends_closed(struct endpoint *endpoint)
{
    struct p2p_mailbox *mailbox = get_p2p_mailbox(endpoint->transport.mailbox);
    mailbox->closed_context_end = endpoint->context_count * CONTEXTS_PER_COMM;
    for (int id = 0; id < mailbox->waiter_id_end; id++)
        if (id < arena.process_count || job_get_endpoint(id)->mailbox_ref)
            endpoint_wake(id);
}

bool are_peer_sends_closed(const struct comm *comm, int peer)
{
    struct transport *transport = &comm->object.endpoint->transport;
    struct channel *channel = transport_get_channel(transport, comm->members[peer].endpoint);
    _Atomic int *end = &get_p2p_mailbox(channel->peer_mailbox)->waiter_id_end;
    for (int seen = *end; seen <= transport->id;)
        if (atomic_compare_exchange_weak(end, &seen, transport->id + 1))
            break;
    return comm->members[peer].context <
               get_p2p_mailbox(channel->peer_mailbox)->closed_context_end &&
           channel_is_drained(channel);
}
