/* Messages between the ranks of a communicator, for the program and for the library itself. */
#pragma once

#include "libmini_mpi/p2p/message_report.h"
#include "libmini_mpi/pack/cursor.h"
#include "libmini_mpi/progress/communicator.h"
#include "libmini_mpi/progress/request.h"

/* Added to a communicator's context id. Messages with different offsets never match each other. */
enum context_offset {
    CONTEXT_USER,
    CONTEXT_SCHEDULE,            /* the rounds of collective schedules */
    CONTEXT_COMM_CREATE,         /* communicator creation */
    CONTEXT_LEADERS,             /* between the leaders of a new intercommunicator */
    CONTEXT_PARTITION_HANDSHAKE, /* matches partitioned requests */
    CONTEXT_PARTITION_DATA,      /* the data of partitioned requests */
    CONTEXT_UNUSED,              /* matches no message */
    CONTEXTS_PER_COMM = 8
};

struct message_address {
    struct comm *comm;
    enum context_offset context_offset;
    int peer; /* may be MPI_PROC_NULL, and MPI_ANY_SOURCE in a receive */
    int tag;  /* nonnegative, or MPI_ANY_TAG in a receive */
};

/* Copies by member: a struct copy uses wide loads, which defeat store forwarding. */
#define COPY_ADDRESS(from)                                                                         \
    ((struct message_address){(from).comm, (from).context_offset, (from).peer, (from).tag})
#define COPY_CURSOR(from) ((struct cursor){(from).base, (from).type, (from).position, (from).end})

/*
 * Neither function blocks, so `advance` may call them. The requests retain the communicator and the
 * cursor's type; free them with request_finish. A send that is already complete returns
 * &request_done.
 */
struct request *send_begin(const struct message_address *address, const struct cursor *data,
                           bool synchronous);
struct request *receive_begin(const struct message_address *address, const struct cursor *data);

/* send_begin and receive_begin with arguments by value. */
static ALWAYS_INLINE struct request *message_send(struct message_address address,
                                                  struct cursor data, bool synchronous)
{
    return send_begin(&COPY_ADDRESS(address), &COPY_CURSOR(data), synchronous);
}

static ALWAYS_INLINE struct request *message_receive(struct message_address address,
                                                     struct cursor data)
{
    return receive_begin(&COPY_ADDRESS(address), &COPY_CURSOR(data));
}

/*
 * Sends `data` and returns true only if the eager protocol applies. The peer is not MPI_PROC_NULL.
 */
bool message_try_send_eager(struct message_address address, struct cursor data);

struct sendrecv {
    struct request *send, *receive;
    void *copy; /* of the send data in MPI_Sendrecv_replace, else null */
};

/*
 * Returns one request that completes with both requests of `sendrecv`, and takes their ownership.
 */
struct request *create_sendrecv_request(struct comm *comm, struct sendrecv sendrecv);

/*
 * Each message carries one word of metadata: a reference to its type signature under --check, and
 * otherwise, in a schedule, the call signature. The packet header is full, so the word travels in
 * a packet of its own, and only when it differs from the last one sent to `peer`.
 */
void send_metadata(const struct comm *comm, int peer, arena_ref metadata);
/* The metadata word of the message that `receive` has matched. */
arena_ref get_received_metadata(const struct request *receive);
