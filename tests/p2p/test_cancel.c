/* MPI_Wait is local after MPI_Cancel of a send: the message arrives intact or not at all. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "tests/coll/forms.h"
#include "tests/support/deny_syscalls.h"

#define WORLD MPI_COMM_WORLD

enum { LONG_COUNT = 1 << 19, EAGER_COUNT = 16 << 10, TIMEOUT_MS = 20000 };
enum { DATA_TAG, RESULT_TAG };
enum send_kind { STANDARD, SYNCHRONOUS, PERSISTENT_SYNCHRONOUS, SEND_KIND_COUNT };
enum buffer_kind { PRIVATE, SHARED, STRIDED, BUFFER_KIND_COUNT };
/* What the receiver does before it leaves MPI. */
enum receiver_action { NOTHING, POST_RECEIVE, PROBE, MATCH, MATCHED_PROBE, ACTION_COUNT };

/* Indexed by the rank that reads. They synchronize the ranks without making MPI progress. */
static int pipes[2][2];

static void notify_peer(void)
{
    assert_int_equal(write(pipes[1 - get_world_rank()][1], "", 1), 1);
}

static void wait_for_peer(void)
{
    int descriptor = pipes[get_world_rank()][0];
    assert_int_equal(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, TIMEOUT_MS), 1);
    assert_int_equal(read(descriptor, &(char){0}, 1), 1);
}

static bool cancel_and_wait(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

struct send {
    enum buffer_kind buffer_kind;
    int *values;
    int count;
    MPI_Request request;
};

static struct send start_send(enum send_kind kind, enum buffer_kind buffer_kind, int count)
{
    MPI_Request request;
    int *values;
    int stride = buffer_kind == STRIDED ? 2 : 1;
    size_t bytes = (2 * count + 1) * sizeof(int);
    if (buffer_kind == SHARED)
        MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &values);
    else
        values = malloc(bytes);
    for (int i = 0; i < count; i++)
        values[i * stride] = i + 1;
    MPI_Datatype strided = create_spaced_int_type(),
                 type = buffer_kind == STRIDED ? strided : MPI_INT;
    (kind == STANDARD      ? MPI_Isend
     : kind == SYNCHRONOUS ? MPI_Issend
                           : MPI_Ssend_init)(values, count, type, 1, DATA_TAG, WORLD, &request);
    if (kind == PERSISTENT_SYNCHRONOUS)
        MPI_Start(&request);
    MPI_Type_free(&strided);
    return (struct send){buffer_kind, values, count, request};
}

/* Overwrites the buffer at once, so that a receiver which still reads it gets wrong values. */
static bool cancel_and_free_send(struct send *send)
{
    bool cancelled = cancel_and_wait(&send->request);
    memset(send->values, 0, 2 * send->count * sizeof(int));
    if (send->buffer_kind == SHARED)
        MPI_Free_mem(send->values);
    else
        free(send->values);
    if (send->request != MPI_REQUEST_NULL)
        MPI_Request_free(&send->request);
    return cancelled;
}

static void send_result(bool cancelled)
{
    MPI_Send(&cancelled, 1, MPI_C_BOOL, 1, RESULT_TAG, WORLD);
}

static void assert_no_data_message(void)
{
    int found;
    MPI_Iprobe(0, DATA_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    assert_false(found);
}

/* Checks that `receive` gets all of the message, or nothing if the sender has cancelled it. */
static void check_receive(MPI_Request *receive, const int *values, int count)
{
    bool cancelled;
    MPI_Recv(&cancelled, 1, MPI_C_BOOL, 0, RESULT_TAG, WORLD, MPI_STATUS_IGNORE);
    if (cancelled)
        assert_true(cancel_and_wait(receive));
    else
        MPI_Wait(receive, MPI_STATUS_IGNORE);
    int wrong_count = 0;
    for (int i = 0; i < count; i++)
        wrong_count += values[i] != (cancelled ? 0 : i + 1);
    assert_int_equal(wrong_count, 0);
    assert_no_data_message();
}

static void run_sender(enum send_kind kind, enum buffer_kind buffer_kind, int count,
                       enum receiver_action action)
{
    wait_for_peer();
    struct send send = start_send(kind, buffer_kind, count);
    notify_peer();
    wait_for_peer();
    int complete = false;
    /* This poll makes the sender handle the CTS and start to push data before it cancels. */
    if (kind != SYNCHRONOUS)
        MPI_Request_get_status(send.request, &complete, MPI_STATUS_IGNORE);
    bool cancelled = cancel_and_free_send(&send);
    assert_int_equal(cancelled, !complete && action < MATCH);
    notify_peer();
    send_result(cancelled);
    MPI_Barrier(WORLD); /* pushes the data that the receiver cannot pull */
}

static void run_receiver(int count, enum receiver_action action)
{
    int *values = calloc(count + 1, sizeof *values);
    MPI_Request receive;
    MPI_Message message;
    if (action == POST_RECEIVE)
        MPI_Irecv(values, count, MPI_INT, 0, DATA_TAG, WORLD, &receive);
    notify_peer();
    wait_for_peer();
    if (action == PROBE || action == MATCH)
        MPI_Probe(0, DATA_TAG, WORLD, MPI_STATUS_IGNORE);
    if (action == MATCH)
        MPI_Irecv(values, count, MPI_INT, 0, DATA_TAG, WORLD, &receive);
    if (action == MATCHED_PROBE)
        MPI_Mprobe(0, DATA_TAG, WORLD, &message, MPI_STATUS_IGNORE);
    notify_peer();
    wait_for_peer();
    if (action == NOTHING || action == PROBE)
        MPI_Irecv(values, count, MPI_INT, 0, DATA_TAG, WORLD, &receive);
    if (action == MATCHED_PROBE)
        MPI_Imrecv(values, count, MPI_INT, &message, &receive);
    check_receive(&receive, values, count);
    MPI_Barrier(WORLD);
    free(values);
}

static void test_wait_is_local_after_cancel(void **)
{
    const int counts[] = {0, 1, EAGER_COUNT, 2 * EAGER_COUNT, LONG_COUNT};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        for (int kind = 0; kind < SEND_KIND_COUNT; kind++)
            for (int buffer_kind = 0; buffer_kind < BUFFER_KIND_COUNT; buffer_kind++)
                for (int action = 0; action < ACTION_COUNT; action++)
                    if (get_world_rank() == 0)
                        run_sender(kind, buffer_kind, counts[i], action);
                    else
                        run_receiver(counts[i], action);
}

static void test_wait_is_local_without_remote_reads(void **state)
{
    deny_syscall(SYS_process_vm_readv, EPERM);
    test_wait_is_local_after_cancel(state);
}

static void test_flow_controlled_sends_cancel_locally(void **)
{
    enum { MESSAGE_COUNT = 1500 };
    static int values[EAGER_COUNT];
    static MPI_Request requests[MESSAGE_COUNT];
    int delivered_count = 0;
    if (get_world_rank() == 0) {
        for (int i = 0; i < MESSAGE_COUNT; i++)
            MPI_Isend(values, EAGER_COUNT, MPI_INT, 1, DATA_TAG, WORLD, &requests[i]);
        for (int i = 0; i < MESSAGE_COUNT; i++)
            delivered_count += !cancel_and_wait(&requests[i]);
        assert_in_range(delivered_count, 1, MESSAGE_COUNT - 1);
        notify_peer();
    } else {
        wait_for_peer();
    }
    MPI_Bcast(&delivered_count, 1, MPI_INT, 0, WORLD);
    for (int i = 0; get_world_rank() == 1 && i < delivered_count; i++)
        MPI_Recv(values, EAGER_COUNT, MPI_INT, 0, DATA_TAG, WORLD, MPI_STATUS_IGNORE);
    assert_no_data_message();
}

static void test_cancelled_message_is_not_probed(void **)
{
    if (get_world_rank() == 0) {
        struct send send = start_send(SYNCHRONOUS, PRIVATE, 1);
        wait_for_peer();
        assert_true(cancel_and_free_send(&send));
        notify_peer();
    } else {
        MPI_Probe(0, DATA_TAG, WORLD, MPI_STATUS_IGNORE);
        notify_peer();
        wait_for_peer();
        assert_no_data_message();
    }
}

static void test_cancel_races_with_receive(void **)
{
    enum { ROUND_COUNT = 400, MAX_COUNT = 300000 };
    static int values[MAX_COUNT];
    unsigned seed = 1;
    for (int round = 0; round < ROUND_COUNT; round++) {
        int count = rand_r(&seed) % (round % 2 ? MAX_COUNT : 100), poll_count = rand_r(&seed) % 8;
        if (get_world_rank() == 0) {
            struct send send =
                start_send(round % SEND_KIND_COUNT, round / 2 % BUFFER_KIND_COUNT, count);
            MPI_Barrier(WORLD);
            for (int i = 0; i < poll_count; i++)
                MPI_Request_get_status(send.request, &(int){0}, MPI_STATUS_IGNORE);
            send_result(cancel_and_free_send(&send));
        } else {
            MPI_Request receive;
            memset(values, 0, count * sizeof *values);
            MPI_Barrier(WORLD);
            MPI_Irecv(values, count, MPI_INT, 0, DATA_TAG, WORLD, &receive);
            check_receive(&receive, values, count);
        }
        MPI_Barrier(WORLD);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_wait_is_local_after_cancel, 2),
        mini_mpi_unit_test(test_wait_is_local_without_remote_reads, 2),
        mini_mpi_unit_test(test_flow_controlled_sends_cancel_locally, 2),
        mini_mpi_unit_test(test_cancelled_message_is_not_probed, 2),
        mini_mpi_unit_test(test_cancel_races_with_receive, 2),
    };
    return pipe(pipes[0]) || pipe(pipes[1]) || cmocka_run_group_tests(tests, nullptr, nullptr);
}
