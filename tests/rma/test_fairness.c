/* No kind of lock request starves. A starved rank makes its test time out. */
#include <unistd.h>

#include "tests/rma/windows.h"

enum lock_kind { LOCK_SHARED, LOCK_EXCLUSIVE, LOCK_ALL };

static void acquire_lock(MPI_Win win, enum lock_kind kind, int target)
{
    if (kind == LOCK_ALL)
        MPI_Win_lock_all(0, win);
    else
        MPI_Win_lock(kind == LOCK_SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, win);
}

static void release_lock(MPI_Win win, enum lock_kind kind, int target)
{
    kind == LOCK_ALL ? MPI_Win_unlock_all(win) : MPI_Win_unlock(target, win);
}

/* The other ranks repeat overlapping epochs on `target_count` targets until rank 0 stops them. */
static void check_rank_0_acquires(enum lock_kind kind, enum lock_kind others_kind, int target_count)
{
    struct window w = window_open(ALLOCATED, sizeof(int));
    int target = w.rank % target_count;
    if (w.rank == 0) {
        usleep(100000);
        acquire_lock(w.win, kind, 0);
        for (int rank = 0; rank < target_count; rank++)
            MPI_Accumulate(INTS(1), 1, MPI_INT, rank, 0, 1, MPI_INT, MPI_SUM, w.win);
        release_lock(w.win, kind, 0);
    }
    for (int stop = 0; w.rank && !stop;) {
        acquire_lock(w.win, others_kind, target);
        MPI_Get(&stop, 1, MPI_INT, target, 0, 1, MPI_INT, w.win);
        usleep((others_kind == LOCK_EXCLUSIVE ? 1 : 8) * (9000 + 700 * w.rank));
        release_lock(w.win, others_kind, target);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    assert_int_equal(*(int *)w.memory, w.rank < target_count);
    window_close(&w);
}

static void test_shared_locks_do_not_starve_exclusive(void **)
{
    check_rank_0_acquires(LOCK_EXCLUSIVE, LOCK_SHARED, 1);
    check_rank_0_acquires(LOCK_EXCLUSIVE, LOCK_ALL, 1);
}

static void test_exclusive_locks_do_not_starve_others(void **)
{
    check_rank_0_acquires(LOCK_SHARED, LOCK_EXCLUSIVE, 1);
    check_rank_0_acquires(LOCK_EXCLUSIVE, LOCK_EXCLUSIVE, 1);
    check_rank_0_acquires(LOCK_ALL, LOCK_EXCLUSIVE, 6);
}

/* Ranks 0 and 1 each unlock only once the other has locked, while all other ranks wait. */
static void test_dependent_readers_pass_waiting_writers(void **)
{
    enum { ROUND_COUNT = 100 };
    for (int uses_lock_all = 0; uses_lock_all < 2; uses_lock_all++) {
        enum lock_kind kind = uses_lock_all ? LOCK_ALL : LOCK_SHARED;
        struct window w = window_open(ALLOCATED, sizeof(int));
        if (w.rank == 0)
            acquire_lock(w.win, kind, 0);
        MPI_Barrier(MPI_COMM_WORLD);
        usleep(3000 * (w.size - w.rank));
        for (int round = 0; round < ROUND_COUNT && w.rank < 2; round++) {
            if (round % 2 == w.rank) {
                MPI_Recv(nullptr, 0, MPI_INT, !w.rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                release_lock(w.win, kind, 0);
                MPI_Send(nullptr, 0, MPI_INT, !w.rank, 1, MPI_COMM_WORLD);
            } else {
                acquire_lock(w.win, kind, 0);
                MPI_Send(nullptr, 0, MPI_INT, !w.rank, 0, MPI_COMM_WORLD);
                MPI_Recv(nullptr, 0, MPI_INT, !w.rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            }
        }
        if (w.rank == 0) {
            assert_int_equal(*(int *)w.memory, 0);
            release_lock(w.win, kind, 0);
        } else if (w.rank >= 2) {
            acquire_lock(w.win, LOCK_EXCLUSIVE, 0);
            MPI_Put(INTS(1), 1, MPI_INT, 0, 0, 1, MPI_INT, w.win);
            release_lock(w.win, LOCK_EXCLUSIVE, 0);
        }
        window_close(&w);
    }
}

/* Rank 0 holds target 2 and then needs target 0, for which rank 1's MPI_Win_lock_all is queued. */
static void test_waiting_lock_all_does_not_block_holder(void **)
{
    struct window w = window_open(ALLOCATED, sizeof(int));
    if (w.rank == 0)
        acquire_lock(w.win, LOCK_EXCLUSIVE, 2);
    MPI_Barrier(MPI_COMM_WORLD);
    if (w.rank == 0) {
        usleep(10000);
        acquire_lock(w.win, LOCK_EXCLUSIVE, 0);
        *(int *)w.memory = 1;
        release_lock(w.win, LOCK_EXCLUSIVE, 0);
        release_lock(w.win, LOCK_EXCLUSIVE, 2);
    } else {
        int value = 0;
        acquire_lock(w.win, LOCK_ALL, 0);
        MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, w.win);
        release_lock(w.win, LOCK_ALL, 0);
        assert_int_equal(value, 1);
    }
    window_close(&w);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_shared_locks_do_not_starve_exclusive, 12),
        mini_mpi_unit_test(test_exclusive_locks_do_not_starve_others, 12),
        mini_mpi_unit_test(test_dependent_readers_pass_waiting_writers, 3, 6),
        mini_mpi_unit_test(test_waiting_lock_all_does_not_block_holder, 3),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
