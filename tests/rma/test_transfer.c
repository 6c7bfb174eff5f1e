/* MPI_Put and MPI_Get on every kind of window, against a model of the datatypes. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/rma/windows.h"

enum { INTS_IN_WINDOW = 300000, SMALL_WINDOW_BYTES = 4096 };

static int get_initial_value(int rank, int index)
{
    return rank * INTS_IN_WINDOW + index;
}

static void fill_window(const struct window *w, int count)
{
    for (int i = 0; i < count; i++)
        ((int *)w->memory)[i] = get_initial_value(w->rank, i);
}

WINDOW_TEST(test_put_and_get_between_all_ranks, 16 * sizeof(int))
{
    int received[16];
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    for (int rank = 0; rank < w->size; rank++)
        MPI_Put(INTS(100 * w->rank + rank), 1, MPI_INT, rank,
                w->start[rank] + w->rank * sizeof(int), 1, MPI_INT, w->win);
    MPI_Put(received, 1, MPI_INT, MPI_PROC_NULL, 1 << 20, 1, MPI_INT, w->win);
    MPI_Get(nullptr, 0, MPI_INT, w->next, 1 << 20, 0, MPI_INT, w->win);
    MPI_Win_fence(0, w->win);
    MPI_Get(received, w->size, MPI_INT, w->next, w->start[w->next], w->size, MPI_INT, w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    for (int rank = 0; rank < w->size; rank++) {
        assert_int_equal(((int *)w->memory)[rank], 100 * rank + w->rank);
        assert_int_equal(received[rank], 100 * rank + w->next);
    }
}

WINDOW_TEST(test_strided_rget_needs_no_flush, 6 * sizeof(int))
{
    for (int i = 0; i < 6; i++)
        ((int *)w->memory)[i] = i;
    MPI_Barrier(MPI_COMM_WORLD);
    int received[3];
    MPI_Request request;
    MPI_Datatype strided_type = create_vector_type(3, 1, 2, MPI_INT);
    MPI_Win_lock_all(0, w->win);
    MPI_Rget(received, 3, MPI_INT, w->next, w->start[w->next], 1, strided_type, w->win, &request);
    MPI_Type_free(&strided_type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_memory_equal(received, INTS(0, 2, 4), sizeof received);
    assert_true(request == MPI_REQUEST_NULL);
    MPI_Win_unlock_all(w->win);
}

/*
 * Rank 1 waits in the barrier, where it serves remote copies once the first calls have been timed.
 */
WINDOW_TEST(test_every_size_with_waiting_target, INTS_IN_WINDOW * sizeof(int))
{
    enum { BYTES = INTS_IN_WINDOW * sizeof(int) };
    static char private_buffer[2 * BYTES];
    char *shared;
    MPI_Alloc_mem(sizeof private_buffer, MPI_INFO_NULL, &shared);
    for (int i = 0; i < BYTES; i++)
        private_buffer[i] = shared[i] = (char)(i % 251);
    MPI_Win_lock_all(0, w->win);
    for (int bytes = 1; w->rank == 0 && bytes < BYTES - 20; bytes += 1 + bytes * 2 / 3) {
        for (int shift = 0; shift < 12; shift++) {
            char *sent = shift % 3 ? private_buffer : shared, *received = sent + BYTES;
            received[bytes] = 127;
            MPI_Put(sent + shift, bytes, MPI_BYTE, 1, w->start[1] + 3, bytes, MPI_BYTE, w->win);
            MPI_Win_flush(1, w->win);
            MPI_Get(received, bytes, MPI_BYTE, 1, w->start[1] + 3, bytes, MPI_BYTE, w->win);
            MPI_Win_flush_local(1, w->win);
            assert_true(memcmp(received, sent + shift, bytes) == 0 && received[bytes] == 127);
        }
    }
    MPI_Win_unlock_all(w->win);
    MPI_Free_mem(shared);
}

WINDOW_TEST(test_cooperative_strided_copy, INTS_IN_WINDOW * sizeof(int))
{
    enum { COUNT = INTS_IN_WINDOW / 3 };
    MPI_Datatype strided_type = create_vector_type(COUNT, 1, 3, MPI_INT);
    int *data;
    MPI_Alloc_mem(sizeof(int[2][COUNT]), MPI_INFO_NULL, &data);
    MPI_Win_lock_all(0, w->win);
    for (int round = 0; w->rank == 0 && round < 10; round++) {
        for (int i = 0; i < COUNT; i++)
            data[i] = i + round;
        MPI_Put(data, COUNT, MPI_INT, 1, w->start[1], 1, strided_type, w->win);
        MPI_Win_flush(1, w->win);
        MPI_Get(data + COUNT, COUNT, MPI_INT, 1, w->start[1], 1, strided_type, w->win);
        MPI_Win_flush(1, w->win);
        assert_true(memcmp(data, data + COUNT, sizeof(int[COUNT])) == 0);
    }
    MPI_Win_unlock_all(w->win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; w->rank == 1 && i < INTS_IN_WINDOW; i++)
        assert_true(((int *)w->memory)[i] == (i % 3 ? 0 : i / 3 + 9));
    MPI_Free_mem(data);
    MPI_Type_free(&strided_type);
}

/* `count` of a datatype of ints, and each int's index relative to the middle of the window. */
struct typemap {
    MPI_Datatype type;
    int count, *indices;
};

static struct typemap create_random_typemap(unsigned *seed, int block_count, int length)
{
    static const int gaps[] = {0, 1, 3, 40, 300, 3000};
    int max_gap = INTS_IN_WINDOW / 2 / (block_count + 1) - length;
    int gap = gaps[rand_r(seed) % 6] % (max_gap + 1), constructor = rand_r(seed) % 4;
    int step = (length + gap) * (rand_r(seed) % 3 ? 1 : -1);
    int *starts = malloc(block_count * sizeof(int)), *lengths = malloc(block_count * sizeof(int));
    struct typemap typemap = {.count = 1, .indices = malloc(sizeof(int) * block_count * length)};
    for (int block = 0; block < block_count; block++) {
        starts[block] = block * step + (constructor == 2 ? rand_r(seed) % (gap + 1) : 0);
        lengths[block] = length;
        for (int i = 0; i < length; i++)
            typemap.indices[block * length + i] = starts[block] + i;
    }
    if (constructor == 0) {
        MPI_Type_vector(block_count, length, step, MPI_INT, &typemap.type);
    } else if (constructor == 1) {
        MPI_Datatype block;
        MPI_Type_contiguous(length, MPI_INT, &block);
        MPI_Type_create_resized(block, 0, step * (MPI_Aint)sizeof(int), &typemap.type);
        MPI_Type_free(&block);
        typemap.count = block_count;
    } else {
        MPI_Type_indexed(block_count, lengths, starts, MPI_INT, &typemap.type);
    }
    MPI_Type_commit(&typemap.type);
    free(starts);
    free(lengths);
    return typemap;
}

static void check_random_transfer(const struct window *w, unsigned seed, int block_count,
                                  int block_length)
{
    enum { MIDDLE = INTS_IN_WINDOW / 2 };
    static int local[INTS_IN_WINDOW], expected[INTS_IN_WINDOW];
    struct typemap origin = create_random_typemap(&seed, block_count, block_length);
    struct typemap target = create_random_typemap(&seed, block_length, block_count);
    MPI_Aint disp = w->start[w->next] + MIDDLE * sizeof(int);
    fill_window(w, INTS_IN_WINDOW);
    memset(local, 0, sizeof local);
    memset(expected, 0, sizeof expected);
    MPI_Win_fence(0, w->win);
    MPI_Get(local + MIDDLE, origin.count, origin.type, w->next, disp, target.count, target.type,
            w->win);
    MPI_Win_fence(0, w->win);
    for (int i = 0; i < block_count * block_length; i++)
        expected[MIDDLE + origin.indices[i]] =
            get_initial_value(w->next, MIDDLE + target.indices[i]);
    assert_true(memcmp(local, expected, sizeof local) == 0);

    for (int i = 0; i < INTS_IN_WINDOW; i++)
        expected[i] = get_initial_value(w->rank, i);
    for (int i = 0; i < block_count * block_length; i++)
        local[MIDDLE + origin.indices[i]] = expected[MIDDLE + target.indices[i]] = -i;
    MPI_Put(local + MIDDLE, origin.count, origin.type, w->next, disp, target.count, target.type,
            w->win);
    MPI_Win_fence(0, w->win);
    assert_true(memcmp(w->memory, expected, sizeof expected) == 0);
    MPI_Type_free(&origin.type);
    MPI_Type_free(&target.type);
    free(origin.indices);
    free(target.indices);
}

WINDOW_TEST(test_random_datatypes_match_model, INTS_IN_WINDOW * sizeof(int))
{
    static const int sizes[][2] = {{1, 1},    {3, 2},     {2, 7},     {40, 30},
                                   {1, 1500}, {1, 60000}, {20, 2500}, {2, 40000}};
    for (unsigned seed = 0; seed < 32; seed++)
        check_random_transfer(w, seed, sizes[seed % 8][seed / 8 % 2],
                              sizes[seed % 8][1 - seed / 8 % 2]);
}

/* The target makes no MPI call until the origin has finished. */
WINDOW_TEST(test_passive_target_needs_no_mpi_calls, SMALL_WINDOW_BYTES)
{
    volatile int *flag = w->memory;
    flag[1] = 41;
    MPI_Barrier(MPI_COMM_WORLD);
    if (w->rank == 1) {
        while (*flag != 42)
            continue;
        return;
    }
    int value;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w->win);
    MPI_Fetch_and_op(INTS(1), &value, MPI_INT, 1, w->start[1] + sizeof(int), MPI_SUM, w->win);
    MPI_Win_flush(1, w->win);
    MPI_Get(&value, 1, MPI_INT, 1, w->start[1] + sizeof(int), 1, MPI_INT, w->win);
    MPI_Win_flush(1, w->win);
    assert_int_equal(value, 42);
    MPI_Put(&value, 1, MPI_INT, 1, w->start[1], 1, MPI_INT, w->win);
    MPI_Win_unlock(1, w->win);
}

static int read_thread_count(void)
{
    char line[256];
    int count = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "Threads:", 8) == 0)
            count = (int)strtol(line + 8, nullptr, 10);
    fclose(status);
    return count;
}

static void test_progress_thread_starts_on_demand_and_blocks_signals(void **)
{
    deny_cma();
    int initial_count = read_thread_count();
    struct window in_arena = window_open(CREATED_ON_ALLOC_MEM, 8);
    assert_int_equal(read_thread_count(), initial_count);
    struct window w = window_open(CREATED_ON_MALLOC, 8);
    assert_int_equal(read_thread_count(), initial_count + 1);

    sigset_t signals;
    int signal_number;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    kill(getpid(), SIGUSR1);
    sigwait(&signals, &signal_number);
    assert_int_equal(signal_number, SIGUSR1);
    window_close(&w);
    window_close(&in_arena);
}

static void test_cma_denied_after_window_creation(void **)
{
    struct window w = window_open(CREATED_ON_MALLOC, SMALL_WINDOW_BYTES);
    deny_cma();
    test_put_and_get_between_all_ranks_body(&w);
    test_strided_rget_needs_no_flush_body(&w);
    window_close(&w);
}

static void test_datatype_spans_attachments(void **)
{
    static int pair[2];
    struct window w = window_open(DYNAMIC_ON_MIXED, sizeof(int));
    MPI_Win_attach(w.win, &pair[1], sizeof(int));
    MPI_Win_attach(w.win, &pair[0], sizeof(int));
    MPI_Aint own_addresses[2] = {w.start[w.rank], (MPI_Aint)pair}, target_addresses[2];
    MPI_Sendrecv(own_addresses, 2, MPI_AINT, w.previous, 0, target_addresses, 2, MPI_AINT, w.next,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Datatype spanning_type;
    MPI_Type_create_hindexed(2, INTS(1, 2), target_addresses, MPI_INT, &spanning_type);
    MPI_Type_commit(&spanning_type);
    MPI_Win_fence(0, w.win);
    MPI_Put(INTS(7, 8, 9), 3, MPI_INT, w.next, 0, 1, spanning_type, w.win);
    MPI_Win_fence(0, w.win);
    assert_true(*(int *)w.memory == 7 && pair[0] == 8 && pair[1] == 9);
    MPI_Type_free(&spanning_type);
    window_close(&w);
}

/* Only the last bytes are accessed, so the window commits almost no memory. */
static void test_displacement_above_4_gib(void **)
{
    const MPI_Aint double_count = ((MPI_Aint)1 << 29) + 1;
    double *memory = mmap(nullptr, double_count * sizeof(double), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    MPI_Win win;
    MPI_Win_create(memory, double_count * (MPI_Aint)sizeof(double), sizeof(double), MPI_INFO_NULL,
                   MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&(double){2.5}, 1, MPI_DOUBLE, 1 - get_rank(MPI_COMM_WORLD), double_count - 1, 1,
            MPI_DOUBLE, win);
    MPI_Win_fence(0, win);
    assert_true(memory[double_count - 1] == 2.5);
    MPI_Win_free(&win);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_put_and_get_between_all_ranks, MINI_MPI_MANY_SIZES),
        mini_mpi_unit_test(test_strided_rget_needs_no_flush, 1, 2, 5),
        mini_mpi_unit_test(test_every_size_with_waiting_target, 2),
        mini_mpi_unit_test(test_cooperative_strided_copy, 2),
        mini_mpi_unit_test(test_random_datatypes_match_model, 2, 3),
        mini_mpi_unit_test(test_passive_target_needs_no_mpi_calls, 2),
        mini_mpi_unit_test(test_progress_thread_starts_on_demand_and_blocks_signals, 2, 3),
        mini_mpi_unit_test(test_cma_denied_after_window_creation, 2, 5),
        mini_mpi_unit_test(test_datatype_spans_attachments, 1, 2, 3),
        mini_mpi_unit_test(test_displacement_above_4_gib, 2),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
