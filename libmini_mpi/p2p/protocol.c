#include "libmini_mpi/p2p/protocol.h"

#include "libmini_mpi/p2p/p2p_request.h"

void send_control_packet(struct channel *channel, enum packet_kind kind,
                         struct packet_header header, const void *payload, int64_t bytes)
{
    struct reservation reservation = channel_reserve_packet(channel, bytes, payload);
    copy_bytes(reservation.payload, payload, bytes);
    *(struct packet_header *)reservation.packet->header = header;
    channel_send_packet(channel, reservation, kind, bytes);
}

void send_ack(struct channel *channel, struct p2p_request *send, int64_t bytes, arena_ref record)
{
    struct ack ack = {bytes, record};
    send_control_packet(channel, PACKET_ACK, (struct packet_header){.request = send}, &ack,
                        sizeof ack);
}

void send_metadata(const struct comm *comm, int peer, arena_ref metadata)
{
    if (peer == MPI_PROC_NULL)
        return;
    struct channel *channel =
        transport_get_channel(&comm->object.endpoint->transport, comm->members[peer].endpoint);
    if (get_p2p_channel(channel)->sent_metadata != metadata)
        send_control_packet(channel, PACKET_METADATA, (struct packet_header){}, &metadata,
                            sizeof metadata);
    get_p2p_channel(channel)->sent_metadata = metadata;
}

arena_ref get_received_metadata(const struct request *receive)
{
    return ((const struct p2p_request *)receive)->metadata;
}
