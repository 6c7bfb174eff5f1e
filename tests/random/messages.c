/* Bursts of messages in every send mode, in patterns whose matching is deterministic. */
#include "tests/random/program.h"

enum { MAX_MESSAGES = 12, MAX_WORDS = 200000, MAX_BURST = 600 };

struct message {
    int stream, source, dest, tag, word_count;
};

enum { MAY_BLOCK = 1, IS_READY = 2, ANY_SOURCE = 4, ANY_TAG = 8 };

static struct array create_payload(const struct message *message, bool is_send)
{
    struct array array =
        array_create(choose_layout(message->word_count, draw_local_int), message->word_count);
    (is_send ? array_fill : array_expect)(&array, 0, message->stream, message->word_count);
    return array;
}

static void send_message(const struct team *team, const struct message *message, int flags)
{
    /* By mode: standard, synchronous, buffered, ready. */
    static int (*const blocking[])(const void *, int, MPI_Datatype, int, int,
                                   MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    static int (*const nonblocking[2][4])(const void *, int, MPI_Datatype, int, int, MPI_Comm,
                                          MPI_Request *) = {
        {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend},
        {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init}};
    struct pending_call send = {.request = MPI_REQUEST_NULL};
    send.arrays[0] = create_payload(message, true);
    int mode = draw_local_int(flags & IS_READY ? 4 : 3), persistent = draw_local_int(4) == 0;
    if ((flags & MAY_BLOCK) && draw_local_int(2)) {
        blocking[mode](BUFFER_ARGS(send.arrays[0]), message->dest, message->tag, team->comm);
    } else {
        nonblocking[persistent][mode](BUFFER_ARGS(send.arrays[0]), message->dest, message->tag,
                                      team->comm, &send.request);
        if (persistent)
            MPI_Start(&send.request);
    }
    add_pending_call(send);
}

static struct pending_call make_pending_receive(const struct message *message)
{
    struct pending_call receive = {.request = MPI_REQUEST_NULL,
                                   .is_receive = true,
                                   .source = message->source,
                                   .tag = message->tag};
    receive.arrays[0] = create_payload(message, false);
    return receive;
}

static void receive_message(const struct team *team, const struct message *message, int flags)
{
    struct pending_call receive = make_pending_receive(message);
    int source = (flags & ANY_SOURCE) && draw_local_int(2) ? MPI_ANY_SOURCE : message->source;
    int tag = (flags & ANY_TAG) && source >= 0 && draw_local_int(2) ? MPI_ANY_TAG : message->tag;
    int variant = draw_local_int(flags & MAY_BLOCK ? 6 : 2);
    MPI_Status status;
    MPI_Message matched;
    if (variant == 0) {
        MPI_Irecv(BUFFER_ARGS(receive.arrays[0]), source, tag, team->comm, &receive.request);
    } else if (variant == 1) {
        MPI_Recv_init(BUFFER_ARGS(receive.arrays[0]), source, tag, team->comm, &receive.request);
        MPI_Start(&receive.request);
    } else if (variant == 2) {
        for (int found = 0; !found;)
            MPI_Improbe(source, tag, team->comm, &found, &matched, &status);
        MPI_Imrecv(BUFFER_ARGS(receive.arrays[0]), &matched, &receive.request);
    } else if (variant == 3) {
        MPI_Probe(source, tag, team->comm, &status);
        MPI_Recv(BUFFER_ARGS(receive.arrays[0]), source, tag, team->comm, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(BUFFER_ARGS(receive.arrays[0]), source, tag, team->comm, &status);
    }
    if (variant < 3)
        add_pending_call(receive);
    else
        check_pending_call(&receive, &status);
}

static struct message make_random_message(const struct team *team, int stream)
{
    struct message message = {.stream = stream,
                              .tag = 2 + draw_common_int(INT32_MAX / 64) * 32 + stream};
    message.source = draw_common_int(team->size);
    message.dest = draw_common_int(team->size);
    message.word_count = draw_common_length(MAX_WORDS);
    return message;
}

/* Ranks post their operations in array order, so tags may repeat and calls may block. */
static void exchange_in_order(const struct team *team, struct message *messages, int count)
{
    for (struct message *message = messages; message < messages + count; message++) {
        bool reuses_tag = draw_common_int(2), to_self = message->source == message->dest;
        if (reuses_tag)
            message->tag = draw_common_int(2);
        int flags = ANY_TAG | (reuses_tag ? 0 : ANY_SOURCE) | (to_self ? 0 : MAY_BLOCK);
        if (team->rank == message->dest)
            receive_message(team, message, flags);
        if (team->rank == message->source)
            send_message(team, message, MAY_BLOCK);
    }
}

/* All sends precede all receives, or vice versa. Receives are reversed, so tags decide matching. */
static void exchange_in_reverse(const struct team *team, const struct message *messages, int count)
{
    bool receives_first = draw_common_int(2);
    for (int i = count - 1; i >= 0 && receives_first; i--)
        if (team->rank == messages[i].dest)
            receive_message(team, &messages[i], ANY_SOURCE);
    if (receives_first)
        MPI_Barrier(team->comm);
    for (int i = 0; i < count; i++)
        if (team->rank == messages[i].source)
            send_message(team, &messages[i], receives_first ? MAY_BLOCK | IS_READY : 0);
    for (int i = count - 1; i >= 0 && !receives_first; i--)
        if (team->rank == messages[i].dest)
            receive_message(team, &messages[i], MAY_BLOCK | ANY_SOURCE);
}

/* All ranks send to a root that receives with wildcards. Only per-sender order is guaranteed. */
static void send_all_to_one(const struct team *team)
{
    int root = draw_common_int(team->size),
        per_rank_count = draw_common_int(8) ? draw_common_int(8) : draw_common_int(MAX_BURST);
    int word_count = draw_common_length(MAX_WORDS / (per_rank_count + 1)),
        received_counts[MAX_RANKS] = {};
    for (int i = 0; i < per_rank_count && team->rank != root; i++) {
        struct array array = create_payload(
            &(struct message){.stream = team->rank * MAX_BURST + i, .word_count = word_count},
            true);
        MPI_Send(BUFFER_ARGS(array), root, i, team->comm);
        array_check(&array);
    }
    for (int i = 0; i < per_rank_count * (team->size - 1) && team->rank == root; i++) {
        struct array array = array_create(choose_layout(word_count, draw_local_int), word_count);
        MPI_Status status;
        MPI_Recv(BUFFER_ARGS(array), MPI_ANY_SOURCE, MPI_ANY_TAG, team->comm, &status);
        check_condition(status.MPI_TAG == received_counts[status.MPI_SOURCE]++,
                        "MPI_TAG is out of order for this MPI_SOURCE");
        array_expect(&array, 0, status.MPI_SOURCE * MAX_BURST + status.MPI_TAG, word_count);
        array_check(&array);
    }
    MPI_Barrier(team->comm);
}

static void shift_around_ring(const struct team *team)
{
    int distance = draw_common_int(team->size), word_count = draw_common_length(MAX_WORDS);
    int to = (team->rank + distance) % team->size;
    int from = (team->rank + team->size - distance) % team->size;
    struct pending_call exchange =
        make_pending_receive(&(struct message){from, from, team->rank, 0, word_count});
    MPI_Status status;
    if (draw_local_int(2)) {
        exchange.arrays[1] =
            create_payload(&(struct message){.stream = team->rank, .word_count = word_count}, true);
        MPI_Sendrecv(BUFFER_ARGS(exchange.arrays[1]), to, 0, BUFFER_ARGS(exchange.arrays[0]), from,
                     0, team->comm, &status);
    } else {
        array_fill(&exchange.arrays[0], 0, team->rank, word_count);
        array_expect(&exchange.arrays[0], 0, from, word_count);
        MPI_Sendrecv_replace(BUFFER_ARGS(exchange.arrays[0]), to, 0, from, 0, team->comm, &status);
    }
    check_pending_call(&exchange, &status);
}

/* Packs in one layout and unpacks in another. */
static void pack_and_unpack(void)
{
    struct message message = {.word_count = draw_common_length(MAX_WORDS)};
    struct array from = create_payload(&message, true), to = create_payload(&message, false);
    struct array packed = array_create(find_layout(MPI_UINT32_T), message.word_count);
    int bytes = message.word_count * (int)sizeof(uint32_t), written = 0, read = 0;
    array_expect(&packed, 0, 0, message.word_count);
    MPI_Pack(BUFFER_ARGS(from), packed.memory, bytes, &written, get_world_comm());
    MPI_Unpack(packed.memory, bytes, &read, BUFFER_ARGS(to), get_world_comm());
    check_condition(written == bytes && read == bytes,
                    "position after MPI_Pack or MPI_Unpack is not the data size");
    array_check(&from);
    array_check(&packed);
    array_check(&to);
}

static void exchange_partitions(const struct team *team)
{
    struct message message = make_random_message(team, 0);
    for (int is_send = 0; is_send < 2; is_send++) {
        if (team->rank != (is_send ? message.source : message.dest))
            continue;
        struct pending_call operation = {};
        operation.arrays[0] = create_payload(&message, is_send);
        const struct array *array = operation.arrays;
        int partition_count = 1 + draw_local_int(4);
        if (array->count % partition_count)
            partition_count = 1;
        if (is_send)
            MPI_Psend_init(array->memory, partition_count, array->count / partition_count,
                           array->layout->type, message.dest, 0, team->comm, MPI_INFO_NULL,
                           &operation.request);
        else
            MPI_Precv_init(array->memory, partition_count, array->count / partition_count,
                           array->layout->type, message.source, 0, team->comm, MPI_INFO_NULL,
                           &operation.request);
        MPI_Start(&operation.request);
        for (int partition = partition_count - 1; is_send && partition >= 0; partition--)
            MPI_Pready(partition, operation.request);
        add_pending_call(operation);
    }
}

void run_message_step(const struct team *team)
{
    struct message messages[MAX_MESSAGES] = {};
    int count = 1 + draw_common_int(MAX_MESSAGES), variant = draw_common_int(9);
    for (int i = 0; i < count; i++)
        messages[i] = make_random_message(team, i);
    if (variant == 0)
        send_all_to_one(team);
    else if (variant == 1)
        shift_around_ring(team);
    else if (variant == 2)
        exchange_partitions(team);
    else if (variant == 3)
        pack_and_unpack();
    else if (variant < 6)
        exchange_in_reverse(team, messages, count);
    else
        exchange_in_order(team, messages, count);
}
