/* --check detects each kind of error, names both calls, and passes the corrected program. */
#include "tests/support/diagnosis.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static const struct mini_mpi_options CHECKED = {.check = 1};

/* Each program is correct unless `inject_error` is set. */
static int inject_error;
static int ints[256], more_ints[256];

static int run_program(void *program)
{
    (*(void (**)(void))program)();
    return 0;
}

static void assert_detects_with_ending(int rank_count, void (*program)(void),
                                       enum mini_mpi_ending ending, const char *const *phrases)
{
    inject_error = 0;
    assert_job_passes(rank_count, run_program, &program, CHECKED);
    inject_error = 1;
    assert_report(run_and_capture(rank_count, run_program, &program, CHECKED), ending, phrases);
}

#define assert_detects(ranks, program, ...)                                                        \
    assert_detects_with_ending(ranks, program, MINI_MPI_ABORTED,                                   \
                               (const char *[]){"check: ", __VA_ARGS__, nullptr})

static MPI_Datatype commit_type(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype create_pair_type(MPI_Datatype first, MPI_Datatype second)
{
    MPI_Datatype pair;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second},
                           &pair);
    return commit_type(pair);
}

static MPI_Datatype create_column_type(int row_count, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(row_count, 1, stride, MPI_INT, &type);
    return commit_type(type);
}

/* Types */

static void send_ints_receive_floats(void)
{
    if (get_world_rank() == 0)
        MPI_Send(ints, 4, MPI_INT, 1, 3, WORLD);
    else
        MPI_Recv(ints, 9, inject_error ? MPI_FLOAT : MPI_INT, MPI_ANY_SOURCE, 3, WORLD, IGNORE);
}

/* The metadata differs between messages received out of order, and one message ends mid-element. */
static void receive_structs_out_of_order(void)
{
    MPI_Datatype pair = create_pair_type(MPI_INT, MPI_FLOAT),
                 swapped = create_pair_type(MPI_FLOAT, MPI_INT);
    MPI_Request requests[3];
    if (get_world_rank() == 0) {
        MPI_Send_init(ints, 3, pair, 1, 0, WORLD, &requests[0]);
        MPI_Start(&requests[0]);
        MPI_Isend(ints, 1, MPI_INT, 1, 1, WORLD, &requests[1]);
        MPI_Isend(ints, 8, MPI_PACKED, 1, 2, WORLD, &requests[2]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        MPI_Request_free(&requests[0]);
    } else {
        MPI_Message message;
        MPI_Recv(ints, 1, swapped, 0, 2, WORLD, IGNORE);
        MPI_Recv(ints, 1, pair, 0, 1, WORLD, IGNORE);
        MPI_Mprobe(0, 0, WORLD, &message, IGNORE);
        MPI_Mrecv(ints, 3, inject_error ? swapped : pair, &message, IGNORE);
    }
    MPI_Type_free(&pair);
    MPI_Type_free(&swapped);
}

static void exchange_in_place(void)
{
    MPI_Request request;
    MPI_Isendrecv_replace(ints, 2, inject_error && get_world_rank() ? MPI_UNSIGNED : MPI_INT,
                          1 - get_world_rank(), 0, 1 - get_world_rank(), 0, WORLD, &request);
    MPI_Wait(&request, IGNORE);
}

static void test_message_type_mismatch(void **)
{
    assert_detects(2, send_ints_receive_floats, "rank 1: the types differ: MPI_Recv at ", __FILE__,
                   "expects 9 x MPI_FLOAT, but rank 0 sent 4 x MPI_INT with tag 3 in MPI_Send at ",
                   __FILE__);
    assert_detects(2, receive_structs_out_of_order, "expects 3 x {MPI_FLOAT, MPI_INT}",
                   "sent 3 x {MPI_INT, MPI_FLOAT} with tag 0 in MPI_Send_init");
    assert_detects(2, exchange_in_place, "the types differ: MPI_Isendrecv_replace");
}

static void broadcast_as_column(void)
{
    MPI_Datatype type = create_column_type(4, 2);
    if (get_world_rank() == 2)
        MPI_Bcast_c(ints, 4, inject_error ? MPI_FLOAT : MPI_INT, 1, WORLD);
    else
        MPI_Bcast(ints, 1, type, 1, WORLD);
    MPI_Type_free(&type);
}

static void run_mixed_type_alltoall(void)
{
    int rank = get_world_rank(), ones[] = {1, 1, 1}, displacements[] = {0, 8, 16};
    MPI_Datatype types[] = {MPI_INT, MPI_FLOAT, MPI_UNSIGNED},
                 own[] = {types[rank], types[rank], types[rank]};
    MPI_Request request;
    if (inject_error && rank == 1)
        own[2] = MPI_INT;
    MPI_Ialltoallw(ints, ones, displacements, types, more_ints, ones, displacements, own, WORLD,
                   &request);
    MPI_Wait(&request, IGNORE);
}

static void run_neighbor_allgather(void)
{
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){0}, 0, &line);
    MPI_Neighbor_allgather(ints, 1, inject_error && get_world_rank() == 0 ? MPI_FLOAT : MPI_INT,
                           more_ints, 1, MPI_INT, line);
    MPI_Comm_free(&line);
}

static void gather_on_intercomm(void)
{
    MPI_Comm half, intercomm;
    int rank = get_world_rank();
    MPI_Comm_split(WORLD, rank == 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 2 ? 0 : 2, 0, &intercomm);
    MPI_Gather(ints, 2, inject_error ? MPI_FLOAT : MPI_INT, more_ints, 2, MPI_INT,
               (int[]){MPI_ROOT, MPI_PROC_NULL, 0}[rank], intercomm);
    MPI_Comm_free(&half);
    MPI_Comm_free(&intercomm);
}

static void reduce_with_own_operation(void)
{
    MPI_Reduce(ints, more_ints, 1, MPI_INT, inject_error && get_world_rank() ? MPI_MAX : MPI_SUM, 0,
               WORLD);
}

static void skip_gather(void)
{
    if (!inject_error || get_world_rank() == 1)
        MPI_Gather(ints, 1, MPI_INT, more_ints, 1, MPI_INT, 0, WORLD);
}

static void duplicate_comm_during_barrier(void)
{
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (inject_error && get_world_rank() && MPI_Comm_dup(WORLD, &copy) != MPI_SUCCESS)
        MPI_Recv(ints, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
}

static void test_collective_mismatch(void **)
{
    assert_detects(3, broadcast_as_column,
                   "rank 2 expects 4 x MPI_FLOAT in MPI_Bcast_c with root 1 at ",
                   "but rank 1 sends 4 x MPI_INT in MPI_Bcast with root 1 at ");
    assert_detects(3, run_mixed_type_alltoall, "rank 1 expects 1 x MPI_INT",
                   "rank 2 sends 1 x MPI_FLOAT");
    assert_detects(3, run_neighbor_allgather, "rank 1 expects 1 x MPI_INT",
                   "rank 0 sends 1 x MPI_FLOAT");
    assert_detects(3, gather_on_intercomm, "intercommunicator",
                   "rank 0 (world rank 2) sends 2 x MPI_FLOAT");
    assert_detects(2, reduce_with_own_operation, "called MPI_Reduce with root 0 (MPI_",
                   "called MPI_Reduce with root 0 (MPI_");
    assert_detects(2, skip_gather, "disagree on a collective on MPI_COMM_WORLD", "MPI_Finalize");
    assert_detects(2, duplicate_comm_during_barrier, "called MPI_Barrier",
                   "communicator, window or file");
}

/* Buffering */

static void send_before_receiving(void)
{
    int other = 1 - get_world_rank();
    if (!inject_error && other)
        MPI_Recv(ints, 1, MPI_INT, other, 0, WORLD, IGNORE);
    MPI_Send(ints, 1, MPI_INT, other, 0, WORLD);
    if (inject_error || !other)
        MPI_Recv(ints, 1, MPI_INT, other, 0, WORLD, IGNORE);
}

static void send_after_broadcast(void)
{
    if (get_world_rank() == 1 && inject_error)
        MPI_Recv(ints, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Request request;
    MPI_Ibcast(ints, 1, MPI_INT, 0, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    if (get_world_rank() == 0 && inject_error)
        MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD);
}

static void test_reliance_on_buffering_deadlocks(void **)
{
    void (*programs[])(void) = {send_before_receiving, send_after_broadcast};
    for (int i = 0; i < 2; i++) {
        assert_detects_with_ending(
            2, programs[i], MINI_MPI_DEADLOCKED,
            (const char *[]){"under --check", "cycle: rank 0 -> 1 -> 0", nullptr});
        assert_job_passes(2, run_program, &programs[i], (struct mini_mpi_options){});
    }
}

/* Buffers */

static int modified_index;

static void modify_pending_send_buffer(void)
{
    MPI_Datatype type = create_column_type(100, 2);
    MPI_Request request;
    MPI_Isend(ints, 1, type, 0, 0, WORLD, &request);
    MPI_Type_free(&type);
    ints[2 * modified_index + !inject_error] ^= INT32_MIN;
    MPI_Recv(more_ints, 100, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
}

static void test_modified_send_buffer(void **)
{
    for (modified_index = 0; modified_index < 100; modified_index += 33)
        assert_detects(1, modify_pending_send_buffer, "buf (100 x MPI_INT", "of MPI_Isend at ",
                       "was modified before the operation completed in MPI_Wait at ");
}

static void receive_many_columns(void)
{
    enum { COLUMN_COUNT = 64 };
    MPI_Datatype type = create_column_type(4, COLUMN_COUNT);
    MPI_Request requests[COLUMN_COUNT];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < COLUMN_COUNT; i++) {
            int offset =
                inject_error && round && i == 50 ? COLUMN_COUNT + 7 : i * 37 % COLUMN_COUNT;
            MPI_Irecv(ints + offset, 1, type, 0, 0, WORLD, &requests[i]);
        }
        for (int i = 0; i < COLUMN_COUNT; i++)
            MPI_Send(more_ints, 4, MPI_INT, 0, 0, WORLD);
        MPI_Waitall(COLUMN_COUNT, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Type_free(&type);
}

static void reduce_into_own_input(void)
{
    MPI_Allreduce(ints, ints + 4 - inject_error, 4, MPI_INT, MPI_SUM, WORLD);
}

static void receive_with_overlapping_type(void)
{
    MPI_Datatype type = create_column_type(2, !inject_error);
    MPI_Sendrecv(more_ints, 2, MPI_INT, 0, 0, ints, 1, type, 0, 0, WORLD, IGNORE);
    MPI_Type_free(&type);
}

static void test_overlapping_buffers(void **)
{
    assert_detects(1, receive_many_columns, "of MPI_Irecv at ", "overlaps buf", "still pending");
    assert_detects(2, reduce_into_own_input, "recvbuf (4 x MPI_INT", "overlaps sendbuf");
    assert_detects(1, receive_with_overlapping_type, "covers some bytes twice");
}

static int block_int_count;

static void send_from_malloc(void)
{
    int *block = calloc(block_int_count, sizeof *block);
    /* Data that looks like the header of a small block. */
    memcpy(block + 2, &(uint64_t){33}, 8);
    block[10] = 1;
    MPI_Bcast(block + 4, block_int_count - 4, MPI_INT, 0, WORLD);
    MPI_Bcast(block, block_int_count << inject_error, MPI_INT, 0, WORLD);
    free(block);
}

static void test_buffer_overruns_heap_block(void **)
{
    for (int large = 0; large <= 1; large++) {
        block_int_count = large ? 10000000 : 100;
        assert_detects(1, send_from_malloc, "of MPI_Bcast at ", "overruns its memory block");
    }
}

/* Windows */

static void run_in_fence_epoch(void (*access)(MPI_Win win))
{
    MPI_Win win;
    MPI_Win_create(more_ints, sizeof more_ints, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    access(win);
    MPI_Win_free(&win);
}

static void put_as_floats(MPI_Win win)
{
    MPI_Put(ints, 2, MPI_INT, 0, 2 * get_world_rank(), 2, inject_error ? MPI_FLOAT : MPI_INT, win);
    MPI_Win_fence(0, win);
}

static void reuse_buffer_before_fence(MPI_Win win)
{
    MPI_Put(ints, 1, MPI_INT, 0, get_world_rank(), 1, MPI_INT, win);
    ints[0] += inject_error;
    MPI_Win_fence(0, win);
    ints[0]++;
}

static void omit_fence(MPI_Win win)
{
    MPI_Get(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    if (!inject_error)
        MPI_Win_fence(0, win);
}

static void get_into_pending_buffer(MPI_Win win)
{
    MPI_Win_lock_all(0, win);
    MPI_Get(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_flush_local(inject_error, win);
    MPI_Get(ints, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_unlock_all(win);
}

static void (*chosen_access)(MPI_Win win);

static void use_window(void)
{
    run_in_fence_epoch(chosen_access);
}

static void test_rma_buffers_are_tracked_until_epoch_ends(void **)
{
    chosen_access = put_as_floats;
    assert_detects(2, use_window, "MPI_Put at ",
                   "2 x MPI_INT in origin_addr, but 2 x MPI_FLOAT at the target");
    chosen_access = reuse_buffer_before_fence;
    assert_detects(2, use_window, "of MPI_Put", "was modified", "in MPI_Win_fence");
    chosen_access = omit_fence;
    assert_detects(2, use_window, "MPI_Win_free at ", "no MPI_Win_fence has completed MPI_Get at ");
    chosen_access = get_into_pending_buffer;
    assert_detects(2, use_window, "of MPI_Get", "overlaps", "still pending");
}

/* A window is likely to have the address of the previous one, which had another size. */
static void reuse_buffer_in_last_window(void)
{
    enum { WINDOW_COUNT = 6 };
    for (int i = 0; i < WINDOW_COUNT; i++) {
        MPI_Win win;
        MPI_Win_create(more_ints, sizeof more_ints, sizeof(int), MPI_INFO_NULL,
                       i % 2 ? WORLD : MPI_COMM_SELF, &win);
        MPI_Win_fence(0, win);
        MPI_Put(ints, 1, MPI_INT, i % 2 ? 3 : 0, get_world_rank(), 1, MPI_INT, win);
        ints[0] += inject_error && i == WINDOW_COUNT - 1;
        MPI_Win_fence(0, win);
        MPI_Win_free(&win);
    }
}

static void test_successive_windows_are_tracked(void **)
{
    assert_detects(4, reuse_buffer_in_last_window, "of MPI_Put", "was modified");
}

/* MPI_Finalize */

static void omit_wait(void)
{
    MPI_Request request;
    MPI_Irecv(ints, 1, MPI_INT, 0, 0, WORLD, &request);
    MPI_Send(more_ints, 1, MPI_INT, 0, 0, WORLD);
    if (!inject_error)
        MPI_Wait(&request, IGNORE);
}

static void omit_receive(void)
{
    MPI_Buffer_attach(more_ints, sizeof more_ints);
    if (get_world_rank() == 0)
        MPI_Bsend(ints, 1, MPI_INT, 1, 6, WORLD);
    else if (!inject_error)
        MPI_Recv(ints, 1, MPI_INT, 0, 6, WORLD, IGNORE);
}

static void leak_three_types(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_free(&copy);
    MPI_Type_create_f90_integer(9, &(MPI_Datatype){0});
    for (volatile int i = 0; i < 3; i++)
        create_column_type(2, 2);
}

static void test_finalize_reports_leaks(void **)
{
    assert_detects(1, omit_wait, "the request of MPI_Irecv at ", __FILE__, "never completed");
    assert_detects(2, omit_receive, "rank 1", "a message from rank 0 with tag 6", "never received",
                   "MPI_Bsend at ", __FILE__);
    struct mini_mpi_result result =
        run_and_capture(3, run_program, &(void (*)(void)){leak_three_types}, CHECKED);
    assert_int_equal(result.status, 0);
    assert_report_contains(
        result.by_rank[0].errors.bytes,
        "warning: rank 0 and 2 more never freed:\n  a datatype from MPI_Type_vector at ", __FILE__,
        ", 3 times\n");
    assert_null(strstr(result.by_rank[0].errors.bytes, "communicator"));
    assert_null(strstr(result.by_rank[0].errors.bytes, "f90"));
    assert_string_equal(result.by_rank[1].errors.bytes, "");
    mini_mpi_result_free(&result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_message_type_mismatch),
        cmocka_unit_test(test_collective_mismatch),
        cmocka_unit_test(test_reliance_on_buffering_deadlocks),
        cmocka_unit_test(test_modified_send_buffer),
        cmocka_unit_test(test_overlapping_buffers),
        cmocka_unit_test(test_buffer_overruns_heap_block),
        cmocka_unit_test(test_rma_buffers_are_tracked_until_epoch_ends),
        cmocka_unit_test(test_successive_windows_are_tracked),
        cmocka_unit_test(test_finalize_reports_leaks),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
