/* Messages: every size and kind of buffer, order, wildcards, buffering and truncation. */
#include <errno.h>
#include <unistd.h>

#include "tests/support/deny_syscalls.h"
#include "tests/support/ranks.h"

#define WORLD MPI_COMM_WORLD

enum { EAGER_LIMIT_BYTES = 64 * 1024, LARGE_BYTES = 1000003, UNWRITTEN_BYTE = 0xee };
enum buffer_kind { PRIVATE, SHARED, STRIDED, BUFFER_KIND_COUNT };

/* A strided buffer has three bytes in every five, so fragments end inside its elements. */
struct buffer {
    enum buffer_kind kind;
    unsigned char *bytes;
    int length, count;
    MPI_Datatype type;
};

static unsigned char *get_byte_address(const struct buffer *buffer, int index)
{
    return &buffer->bytes[buffer->kind == STRIDED ? index / 3 * 5 + index % 3 : index];
}

static struct buffer make_buffer(enum buffer_kind kind, int length)
{
    struct buffer buffer = {kind, nullptr, length, length, MPI_BYTE};
    if (kind == SHARED)
        MPI_Alloc_mem(2 * length + 8, MPI_INFO_NULL, &buffer.bytes);
    else
        buffer.bytes = malloc(2 * length + 8);
    memset(buffer.bytes, UNWRITTEN_BYTE, 2 * length + 8);
    if (kind == STRIDED) {
        buffer.count = 1;
        MPI_Type_vector(length / 3, 3, 5, MPI_BYTE, &buffer.type);
        MPI_Type_commit(&buffer.type);
    }
    return buffer;
}

static void free_buffer(struct buffer *buffer)
{
    if (buffer->kind == SHARED)
        MPI_Free_mem(buffer->bytes);
    else
        free(buffer->bytes);
    if (buffer->kind == STRIDED)
        MPI_Type_free(&buffer->type);
}

static void fill_buffer(const struct buffer *buffer, int seed)
{
    for (int i = 0; i < buffer->length; i++)
        *get_byte_address(buffer, i) = (i + i / 251 + seed) % 233;
}

/* Asserts that the first `length` bytes hold the pattern, and that no other byte was written. */
static void check_buffer(const struct buffer *buffer, int length, int seed)
{
    int mismatch_count = 0, written_count = 0;
    for (int i = 0; i < length; i++)
        mismatch_count += *get_byte_address(buffer, i) != (i + i / 251 + seed) % 233;
    for (int i = 0; i < 2 * buffer->length + 8; i++)
        written_count += buffer->bytes[i] != UNWRITTEN_BYTE;
    assert_int_equal(mismatch_count, 0);
    assert_int_equal(written_count, length);
}

static void check_ring_exchange(enum buffer_kind send_kind, int send_bytes,
                                enum buffer_kind receive_kind, int capacity, bool prepost)
{
    int rank = get_rank(WORLD), rank_count = get_size(WORLD),
        left = (rank + rank_count - 1) % rank_count, count;
    struct buffer out = make_buffer(send_kind, send_bytes),
                  in = make_buffer(receive_kind, capacity);
    MPI_Request send, receive;
    MPI_Status status;
    fill_buffer(&out, rank + send_bytes);
    if (prepost)
        MPI_Irecv(in.bytes, in.count, in.type, left, send_bytes, WORLD, &receive);
    MPI_Barrier(WORLD);
    (send_bytes % 2 ? MPI_Issend : MPI_Isend)(out.bytes, out.count, out.type,
                                              (rank + 1) % rank_count, send_bytes, WORLD, &send);
    if (!prepost) {
        MPI_Probe(left, MPI_ANY_TAG, WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &count);
        assert_int_equal(count, send_bytes);
        MPI_Irecv(in.bytes, in.count, in.type, MPI_ANY_SOURCE, send_bytes, WORLD, &receive);
    }
    assert_int_equal(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
    memset(out.bytes, 0, send_bytes);
    assert_int_equal(MPI_Wait(&receive, &status),
                     send_bytes > capacity ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    MPI_Get_count(&status, MPI_BYTE, &count);
    assert_int_equal(count, send_bytes > capacity ? capacity : send_bytes);
    assert_int_equal(status.MPI_SOURCE, left);
    assert_int_equal(status.MPI_TAG, send_bytes);
    check_buffer(&in, count, left + send_bytes);
    free_buffer(&out);
    free_buffer(&in);
}

static void test_all_sizes_and_buffer_kinds(void **)
{
    static const int sizes[] = {
        0, 3, 30, 33, 2049, 8193, EAGER_LIMIT_BYTES - 1, EAGER_LIMIT_BYTES + 2, 300003};
    set_errors_return();
    for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++) {
        for (int combination = 0; combination < BUFFER_KIND_COUNT * BUFFER_KIND_COUNT;
             combination++) {
            int size = sizes[s], capacities[] = {size, size + 6, size / 6 * 3, 0};
            check_ring_exchange(combination / BUFFER_KIND_COUNT, size,
                                combination % BUFFER_KIND_COUNT, size, (combination + s) % 2);
            check_ring_exchange(combination / BUFFER_KIND_COUNT, size,
                                combination % BUFFER_KIND_COUNT, capacities[(combination + s) % 4],
                                (combination + s + 1) % 2);
        }
    }
}

/* The amount of early data after an RTS depends on whether the previous RTS was unexpected. */
static void test_random_mix_of_posted_and_unexpected_rendezvous(void **)
{
    unsigned seed = 1;
    set_errors_return();
    for (int round = 0; round < 80; round++) {
        int size = EAGER_LIMIT_BYTES + 2 + rand_r(&seed) % 70000 * 3,
            from = rand_r(&seed) % BUFFER_KIND_COUNT;
        int to = rand_r(&seed) % BUFFER_KIND_COUNT, capacity = rand_r(&seed) % 8 ? size : size - 3;
        check_ring_exchange(from, size, to, capacity, rand_r(&seed) % 4);
    }
}

static void transfer_with_delayed_sender(void)
{
    struct buffer buffer = make_buffer(PRIVATE, LARGE_BYTES);
    if (get_rank(WORLD) == 0) {
        MPI_Request request;
        fill_buffer(&buffer, 1);
        MPI_Isend(buffer.bytes, LARGE_BYTES, MPI_BYTE, 1, 0, WORLD, &request);
        usleep(10000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(buffer.bytes, LARGE_BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        check_buffer(&buffer, LARGE_BYTES, 1);
    }
    free_buffer(&buffer);
}

static void test_rendezvous_completes_without_cma(void **)
{
    deny_syscall(SYS_process_vm_readv, EPERM);
    transfer_with_delayed_sender();
    transfer_with_delayed_sender();
}

static void test_rendezvous_completes_with_delayed_sender(void **)
{
    transfer_with_delayed_sender();
}

/* More senders than a receiver has ring buffers, and more messages than a ring buffer holds. */
static void test_messages_from_each_sender_stay_in_order(void **)
{
    enum { MESSAGES = 700, INTS = 5000 };
    static int values[INTS], next[64];
    int rank = get_rank(WORLD);
    for (int i = 0; rank > 0 && i < MESSAGES; i++) {
        int count = i % 50 ? i % 20 + 1 : INTS;
        values[0] = values[count - 1] = i;
        MPI_Send(values, count, MPI_INT, 0, i % 3, WORLD);
    }
    for (int i = 0; rank == 0 && i < MESSAGES * (get_size(WORLD) - 1); i++) {
        MPI_Status status;
        int count;
        if (i % 3000 == 0)
            usleep(2000);
        MPI_Recv(values, INTS, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        assert_int_equal(values[0], next[status.MPI_SOURCE]++);
        assert_int_equal(values[count - 1], values[0]);
    }
}

static void test_wildcards_match_in_order(void **)
{
    static const int sources[] = {0, MPI_ANY_SOURCE, 0, MPI_ANY_SOURCE, 0, MPI_ANY_SOURCE};
    static const int tags[] = {7, MPI_ANY_TAG, MPI_ANY_TAG, 5, 5, 7};
    static const int sent_tags[] = {5, 5, 7, 7, 5, 5}, expected[] = {2, 0, 1, 4, 5, 3};
    int received[6];
    MPI_Request requests[6];
    for (int i = 0; i < 6; i++)
        MPI_Irecv(&received[i], 1, MPI_INT, sources[i], tags[i], WORLD, &requests[i]);
    for (int i = 0; i < 6; i++)
        MPI_Send(&i, 1, MPI_INT, 0, sent_tags[i], WORLD);
    MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
    assert_memory_equal(received, expected, sizeof received);

    for (int i = 0; i < 6; i++)
        MPI_Send(&i, 1, MPI_INT, 0, sent_tags[i], WORLD);
    MPI_Sendrecv(nullptr, 0, MPI_INT, 0, 9, nullptr, 0, MPI_INT, 0, 9, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 6; i++)
        MPI_Recv(&received[i], 1, MPI_INT, sources[i], tags[i], WORLD, MPI_STATUS_IGNORE);
    assert_memory_equal(received, expected, sizeof received);
}

static void test_eager_sends_complete_without_receive(void **)
{
    int rank = get_rank(WORLD), peer = get_size(WORLD) - 1 - rank;
    struct buffer buffer = make_buffer(rank ? SHARED : PRIVATE, EAGER_LIMIT_BYTES);
    for (int tag = 0; tag < 100; tag++) {
        fill_buffer(&buffer, tag);
        MPI_Send(buffer.bytes, EAGER_LIMIT_BYTES, MPI_BYTE, peer, tag, WORLD);
    }
    for (int tag = 99; tag >= 0; tag--) {
        MPI_Recv(buffer.bytes, EAGER_LIMIT_BYTES, MPI_BYTE, peer, tag, WORLD, MPI_STATUS_IGNORE);
        check_buffer(&buffer, EAGER_LIMIT_BYTES, tag);
    }
    free_buffer(&buffer);
}

/* 384 MiB in total. The receiver polls meanwhile, and then receives the last message first. */
static void test_flow_controlled_sends_stay_matchable(void **)
{
    enum { MESSAGES = 6 * 1024 };
    static MPI_Request requests[MESSAGES];
    struct buffer buffer = make_buffer(PRIVATE, EAGER_LIMIT_BYTES);
    if (get_rank(WORLD) == 0) {
        fill_buffer(&buffer, 0);
        for (int tag = 0; tag < MESSAGES; tag++)
            MPI_Isend(buffer.bytes, EAGER_LIMIT_BYTES, MPI_BYTE, 1, tag, WORLD, &requests[tag]);
        int pending_count = 0;
        for (int tag = 0, complete; tag < MESSAGES; tag++) {
            MPI_Request_get_status(requests[tag], &complete, MPI_STATUS_IGNORE);
            pending_count += !complete;
        }
        assert_in_range(pending_count, MESSAGES / 2, MESSAGES - 1000);
    }
    MPI_Barrier(WORLD);
    if (get_rank(WORLD) == 0) {
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    } else {
        for (int tag = MESSAGES - 1; tag >= 0; tag--)
            MPI_Recv(buffer.bytes, EAGER_LIMIT_BYTES, MPI_BYTE, 0, tag, WORLD, MPI_STATUS_IGNORE);
        check_buffer(&buffer, EAGER_LIMIT_BYTES, 0);
    }
    free_buffer(&buffer);
}

/* Untouched pages read as zero and use no memory, so only sparse marker bytes are written. */
static void test_message_larger_than_2_gib(void **)
{
    const MPI_Count bytes = (1LL << 31) + 4096, spacing = 1000003;
    int rank = get_rank(WORLD);
    /* The sender's data is zero between the markers, so few of its pages become resident. */
    char *data = calloc(rank ? 1 : 2, bytes);
    for (int call = 0; call < 2; call++) {
        char *block = rank ? data : data + bytes;
        for (MPI_Count offset = bytes - 1; rank == 0 && offset >= 0; offset -= spacing)
            block[offset] = (char)(1 + call + offset % 100);
        if (rank == 1)
            memset(block, -1, bytes);
        if (call == 1)
            MPI_Scatter_c(data, bytes, MPI_CHAR, rank ? data : MPI_IN_PLACE, bytes, MPI_CHAR, 0,
                          WORLD);
        else if (rank == 0)
            MPI_Send_c(block, bytes, MPI_CHAR, 1, 0, WORLD);
        else
            MPI_Recv_c(block, bytes, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
        for (MPI_Count offset = bytes - 1; offset >= 0; offset -= spacing) {
            assert_int_equal(block[offset], 1 + call + offset % 100);
            block[offset] = 0;
        }
        assert_true(block[0] == 0 && memcmp(block, block + 1, bytes - 1) == 0);
    }
    free(data);
}

static void test_finalize_completes_freed_send(void **)
{
    static char message[LARGE_BYTES];
    if (get_rank(WORLD) == 0) {
        MPI_Request request;
        MPI_Isend(memset(message, 'm', LARGE_BYTES), LARGE_BYTES, MPI_CHAR, 1, 0, WORLD, &request);
        MPI_Request_free(&request);
        return;
    }
    usleep(20000);
    MPI_Recv(message, LARGE_BYTES, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    assert_int_equal(message[LARGE_BYTES - 1], 'm');
}

static void test_cancel_send_to_finalized_receiver(void **)
{
    static char message[LARGE_BYTES];
    int rank = get_rank(WORLD);
    if (rank == 2)
        usleep(20000);
    for (int i = 0; rank == 0 && i < 20; i++) {
        MPI_Request request;
        MPI_Status status;
        int cancelled;
        MPI_Issend(message, i % 2 ? LARGE_BYTES : 1, MPI_CHAR, 1 + i / 10, 0, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        assert_true(cancelled);
    }
}

static void test_finalize_completes_or_cancels_freed_receives(void **)
{
    static char messages[3][LARGE_BYTES];
    int rank = get_rank(WORLD), sources[] = {0, MPI_ANY_SOURCE, (rank + 1) % get_size(WORLD)};
    for (int tag = 0; tag < 3; tag++) {
        MPI_Request request;
        MPI_Irecv(messages[tag], LARGE_BYTES, MPI_CHAR, sources[tag], tag, WORLD, &request);
        MPI_Request_free(&request);
    }
    if (rank > 0)
        return;
    usleep(20000);
    assert_int_equal(MPI_Ssend(&rank, 1, MPI_CHAR, 1, 0, WORLD), MPI_SUCCESS);
    assert_int_equal(MPI_Send(messages[2], LARGE_BYTES, MPI_CHAR, 1, 1, WORLD), MPI_SUCCESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_all_sizes_and_buffer_kinds, MINI_MPI_MANY_SIZES),
        mini_mpi_unit_test(test_random_mix_of_posted_and_unexpected_rendezvous, 2, 3),
        mini_mpi_unit_test(test_rendezvous_completes_with_delayed_sender, 2),
        mini_mpi_unit_test(test_rendezvous_completes_without_cma, 2),
        mini_mpi_unit_test(test_messages_from_each_sender_stay_in_order, 2, 3, 13, 40),
        mini_mpi_unit_test(test_wildcards_match_in_order, 1),
        mini_mpi_unit_test(test_eager_sends_complete_without_receive, 1, 2, 3),
        mini_mpi_unit_test(test_flow_controlled_sends_stay_matchable, 2),
        mini_mpi_unit_test(test_message_larger_than_2_gib, 2),
        mini_mpi_unit_test(test_finalize_completes_freed_send, 2),
        mini_mpi_unit_test(test_cancel_send_to_finalized_receiver, 3),
        mini_mpi_unit_test(test_finalize_completes_or_cancels_freed_receives, 2, 3),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
