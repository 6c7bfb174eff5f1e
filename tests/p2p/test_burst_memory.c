/* Memory returns to the system after a burst of messages, on both sides. */
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/ranks.h"

#define WORLD MPI_COMM_WORLD

enum { BURST_BYTES = 40 << 20, OVERHEAD_BYTES = 128, MAX_MESSAGE_BYTES = 40000 };
/* The pool, the heap and the request cache each keep up to 8 MiB. */
enum { MAX_RETAINED_MIB = 20 };
enum { DATA_TAG, END_TAG, UNUSED_TAG };

static char message[MAX_MESSAGE_BYTES];

static long get_status_mib(const char *field)
{
    char text[4096] = "";
    FILE *file = fopen("/proc/self/status", "r");
    assert_true(fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    return strtol(strstr(text, field) + strlen(field), nullptr, 10) / 1024;
}

static void exchange_token(void)
{
    int peer = 1 - get_world_rank();
    MPI_Sendrecv_replace(message, 100, MPI_BYTE, peer, END_TAG, peer, END_TAG, WORLD,
                         MPI_STATUS_IGNORE);
}

static void poll_until_idle(void)
{
    MPI_Iprobe(MPI_ANY_SOURCE, UNUSED_TAG, WORLD, &(int){0}, MPI_STATUS_IGNORE);
}

static void assert_memory_returned(long initial_private_mib)
{
    exchange_token();
    /* A release is deferred for 0.2 s after a recent burst, and then runs in the next MPI call. */
    poll_until_idle();
    usleep(200000);
    poll_until_idle();
    MPI_Barrier(WORLD);
    assert_in_range(get_status_mib("RssShmem:"), 0, MAX_RETAINED_MIB);
#ifndef __SANITIZE_ADDRESS__ /* its allocator keeps freed blocks */
    assert_in_range(get_status_mib("RssAnon:"), 0, initial_private_mib + MAX_RETAINED_MIB);
#else
    (void)initial_private_mib;
#endif
    MPI_Barrier(WORLD);
}

/* The receiver makes no progress until the sender has written to `burst_sent`. */
static int burst_sent[2];

static void wait_for_burst(void)
{
    if (get_world_rank() == 0)
        assert_int_equal(write(burst_sent[1], "", 1), 1);
    else
        assert_int_equal(read(burst_sent[0], &(char){0}, 1), 1);
}

static void test_memory_returns_after_unexpected_messages(void **)
{
    const int sizes[] = {8, 33, 500, 4096, 4097, MAX_MESSAGE_BYTES};
    long initial_private_mib = get_status_mib("RssAnon:");
    for (size_t size_index = 0; size_index < sizeof sizes / sizeof *sizes; size_index++) {
        int bytes = sizes[size_index], count = BURST_BYTES / (bytes + OVERHEAD_BYTES);
        for (int i = 0; get_world_rank() == 0 && i < count; i++) {
            memcpy(message, &i, sizeof i);
            MPI_Send(message, bytes, MPI_BYTE, 1, DATA_TAG, WORLD);
        }
        wait_for_burst();
        exchange_token();
        /*
         * Too large for a free block, heap_top lies above the burst and keeps free() from trimming.
         */
        void *volatile heap_top = malloc(100000);
        for (int i = 0; get_world_rank() == 1 && i < count; i++) {
            MPI_Recv(message, bytes, MPI_BYTE, 0, DATA_TAG, WORLD, MPI_STATUS_IGNORE);
            assert_memory_equal(message, &i, sizeof i);
        }
        assert_memory_returned(initial_private_mib);
        free(heap_top);
    }
}

static void test_memory_returns_after_pending_requests(void **)
{
    enum { REQUEST_COUNT = 200000 };
    static MPI_Request requests[REQUEST_COUNT];
    long initial_private_mib = get_status_mib("RssAnon:");
    for (int i = 0; i < REQUEST_COUNT; i++)
        if (get_world_rank() == 0)
            MPI_Issend(nullptr, 0, MPI_BYTE, 1, DATA_TAG, WORLD, &requests[i]);
        else
            MPI_Irecv(nullptr, 0, MPI_BYTE, 0, DATA_TAG, WORLD, &requests[i]);
    wait_for_burst();
    MPI_Waitall(REQUEST_COUNT, requests, MPI_STATUSES_IGNORE);
    /* The handle table and `requests` do not shrink. */
    assert_memory_returned(initial_private_mib + 8);
}

static long get_page_fault_count(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

static void test_repeated_small_bursts_reuse_their_pages(void **)
{
    enum { MESSAGE_COUNT = 4000, MESSAGE_BYTES = 1000, ROUND_COUNT = 20, PAGES_PER_ROUND = 1000 };
    long initial_fault_count = 0;
    for (int round = -2; round < ROUND_COUNT; round++) {
        if (round == 0)
            initial_fault_count = get_page_fault_count();
        for (int i = 0; get_world_rank() == 0 && i < MESSAGE_COUNT; i++)
            MPI_Send(message, MESSAGE_BYTES, MPI_BYTE, 1, DATA_TAG, WORLD);
        wait_for_burst();
        for (int i = 0; get_world_rank() == 1 && i < MESSAGE_COUNT; i++)
            MPI_Recv(message, MESSAGE_BYTES, MPI_BYTE, 0, DATA_TAG, WORLD, MPI_STATUS_IGNORE);
        exchange_token();
    }
    if (get_world_rank() == 0)
        assert_in_range(get_page_fault_count() - initial_fault_count, 0, 2 * PAGES_PER_ROUND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_memory_returns_after_unexpected_messages, 2),
        mini_mpi_unit_test(test_memory_returns_after_pending_requests, 2),
        mini_mpi_unit_test(test_repeated_small_bursts_reuse_their_pages, 2),
    };
    return pipe(burst_sent) || cmocka_run_group_tests(tests, nullptr, nullptr);
}
