/* Accumulates and atomics on every kind of window. */
#include <complex.h>
#include <pthread.h>

#include "tests/rma/windows.h"

enum { ROUND_COUNT = 200, LONG_ARRAY_COUNT = 20000 };

WINDOW_TEST(test_fetch_and_add_returns_unique_values, sizeof(long))
{
    static int seen[16 * ROUND_COUNT];
    memset(seen, 0, sizeof seen);
    MPI_Win_lock_all(0, w->win);
    for (long i = 0, fetched, last = -1; i < ROUND_COUNT; i++, last = fetched) {
        MPI_Fetch_and_op(&(long){1}, &fetched, MPI_LONG, 0, w->start[0], MPI_SUM, w->win);
        MPI_Win_flush(0, w->win);
        assert_in_range(fetched, last + 1, w->size * ROUND_COUNT - 1);
        seen[fetched]++;
    }
    MPI_Win_unlock_all(w->win);
    MPI_Allreduce(MPI_IN_PLACE, seen, w->size * ROUND_COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < w->size * ROUND_COUNT; i++)
        assert_int_equal(seen[i], 1);
}

/*
 * Single-word updates (hardware atomics) race with array updates (the lock) on the same elements.
 */
static void check_mixed_accumulates(const struct window *w, int round_count)
{
    static const double ones[4] = {1, 1, 1, 1};
    double old[4];
    MPI_Datatype strided_type = create_vector_type(2, 1, 2, MPI_DOUBLE);
    MPI_Win_fence(0, w->win);
    for (int round = 0; round < round_count; round++) {
        MPI_Aint disp = w->start[0];
        int method = round < round_count / 2 ? 0 : (round + w->rank) % 3;
        for (int i = 0; i < 4 && method == 0; i++)
            MPI_Accumulate(ones, 1, MPI_DOUBLE, 0, disp + 8L * i, 1, MPI_DOUBLE, MPI_SUM, w->win);
        if (method == 1)
            MPI_Get_accumulate(ones, 4, MPI_DOUBLE, old, 4, MPI_DOUBLE, 0, disp, 4, MPI_DOUBLE,
                               MPI_SUM, w->win);
        for (int i = 0; i < 2 && method == 2; i++)
            MPI_Accumulate(ones, 2, MPI_DOUBLE, 0, disp + 8L * i, 1, strided_type, MPI_SUM, w->win);
    }
    MPI_Win_fence(0, w->win);
    for (int i = 0; i < 4 && w->rank == 0; i++)
        assert_int_equal(((double *)w->memory)[i], round_count * w->size);
    MPI_Type_free(&strided_type);
}

WINDOW_TEST(test_concurrent_accumulates_lose_no_update, 4 * sizeof(double))
{
    check_mixed_accumulates(w, ROUND_COUNT / 2);
}

static void test_switch_to_accumulate_lock_loses_no_update(void **)
{
    for (int i = 0; i < 300; i++) {
        struct window w = window_open(ALLOCATED, 4 * sizeof(double));
        check_mixed_accumulates(&w, 40);
        window_close(&w);
    }
}

/* Implements a spinlock, which must also work when oversubscribed. */
WINDOW_TEST(test_compare_and_swap_provides_mutual_exclusion, 2 * sizeof(int))
{
    MPI_Aint lock = w->start[0], counter = lock + (MPI_Aint)sizeof(int);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w->win);
    for (int i = 0, holder, count; i < 10; i++) {
        do {
            holder = 0;
            MPI_Compare_and_swap(INTS(w->rank + 1), &holder, &holder, MPI_INT, 0, lock, w->win);
            MPI_Win_flush(0, w->win);
        } while (holder);
        MPI_Get(&count, 1, MPI_INT, 0, counter, 1, MPI_INT, w->win);
        MPI_Win_flush(0, w->win);
        MPI_Put(INTS(count + 1), 1, MPI_INT, 0, counter, 1, MPI_INT, w->win);
        MPI_Win_flush(0, w->win);
        MPI_Fetch_and_op(&holder, &holder, MPI_INT, 0, lock, MPI_REPLACE, w->win);
        MPI_Win_flush(0, w->win);
        assert_int_equal(holder, w->rank + 1);
    }
    MPI_Win_unlock_all(w->win);
    MPI_Barrier(MPI_COMM_WORLD);
    assert_int_equal(((int *)w->memory)[1], w->rank ? 0 : 10 * w->size);
}

static void *accumulate_under_lock(void *argument)
{
    static _Atomic int thread_count;
    const struct window *w = argument;
    int target = thread_count++ % w->size;
    for (int i = 0; i < ROUND_COUNT / 4; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w->win);
        MPI_Accumulate(INTS(1, 2), 2, MPI_INT, target, w->start[target], 2, MPI_INT, MPI_SUM,
                       w->win);
        MPI_Win_unlock(target, w->win);
    }
    return nullptr;
}

static void test_threads_lock_different_targets(void **)
{
    int provided;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    assert_int_equal(provided, MPI_THREAD_MULTIPLE);
    struct window w = window_open(CREATED_ON_MIXED, 2 * sizeof(int));
    pthread_t threads[16];
    for (int i = 0; i < w.size; i++)
        pthread_create(&threads[i], nullptr, accumulate_under_lock, &w);
    for (int i = 0; i < w.size; i++)
        pthread_join(threads[i], nullptr);
    MPI_Barrier(MPI_COMM_WORLD);
    assert_memory_equal(w.memory, INTS(w.size * ROUND_COUNT / 4, w.size * ROUND_COUNT / 2),
                        2 * sizeof(int));
    window_close(&w);
}

#define CHECK_UPDATE(c_type, type, op, offset, before, operand, after)                             \
    do {                                                                                           \
        c_type old, current;                                                                       \
        MPI_Aint disp = w->start[w->next] + (offset);                                              \
        MPI_Accumulate(&(c_type){before}, 1, type, w->next, disp, 1, type, MPI_REPLACE, w->win);   \
        MPI_Fetch_and_op(&(c_type){operand}, &old, type, w->next, disp, op, w->win);               \
        MPI_Fetch_and_op(nullptr, &current, type, w->next, disp, MPI_NO_OP, w->win);               \
        MPI_Win_flush(w->next, w->win);                                                            \
        assert_true(old == (before) && current == (after));                                        \
    } while (0)

WINDOW_TEST(test_operations_on_every_width_and_alignment, 64)
{
    MPI_Win_lock_all(0, w->win);
    for (int offset = 0; offset < 2; offset++) {
        CHECK_UPDATE(int, MPI_INT, MPI_MAX, offset, -5, -3, -3);
        CHECK_UPDATE(unsigned, MPI_UNSIGNED, MPI_MIN, offset, ~0U, 1, 1);
        CHECK_UPDATE(long, MPI_LONG, MPI_BXOR, offset, 12, 10, 6);
        CHECK_UPDATE(long, MPI_LONG, MPI_LAND, offset, 12, 3, 1);
        CHECK_UPDATE(float, MPI_FLOAT, MPI_SUM, offset, 1.5F, 2, 3.5F);
        CHECK_UPDATE(double, MPI_DOUBLE, MPI_PROD, offset, 1.5, 4, 6);
        CHECK_UPDATE(float complex, MPI_C_FLOAT_COMPLEX, MPI_PROD, offset, I, I, -1);
        CHECK_UPDATE(uint8_t, MPI_UINT8_T, MPI_SUM, offset, 200, 100, 44);
        CHECK_UPDATE(uint16_t, MPI_UINT16_T, MPI_SUM, offset, 40000, 40000, 14464);
        CHECK_UPDATE(long double, MPI_LONG_DOUBLE, MPI_MAX, offset, 1, 2, 2);
        CHECK_UPDATE(double complex, MPI_C_DOUBLE_COMPLEX, MPI_SUM, offset, I, 2, 2 + I);
    }
    MPI_Win_unlock_all(w->win);
}

WINDOW_TEST(test_empty_accumulate_accepts_any_type, 8)
{
    char byte = 0;
    MPI_Win_set_errhandler(w->win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, w->win);
    assert_int_equal(MPI_Accumulate(nullptr, 0, MPI_BYTE, 0, 0, 0, MPI_BYTE, MPI_SUM, w->win), 0);
    assert_int_equal(
        MPI_Accumulate(&byte, 1, MPI_BYTE, MPI_PROC_NULL, 0, 1, MPI_BYTE, MPI_SUM, w->win), 0);
    assert_fails(MPI_Accumulate(&byte, 1, MPI_BYTE, 0, w->start[0], 1, MPI_BYTE, MPI_SUM, w->win),
                 MPI_ERR_OP);
    MPI_Win_unlock_all(w->win);
}

struct double_int {
    double value;
    int index;
};

/* A packed MPI_DOUBLE_INT is 12 bytes, and a chunk boundary must not split an element. */
WINDOW_TEST(test_maxloc_on_long_arrays, LONG_ARRAY_COUNT * sizeof(struct double_int))
{
    static struct double_int pairs[LONG_ARRAY_COUNT];
    for (int i = 0; i < LONG_ARRAY_COUNT; i++)
        pairs[i] = (struct double_int){1 + (i % w->size == w->rank), w->rank};
    MPI_Win_fence(0, w->win);
    MPI_Accumulate(pairs, LONG_ARRAY_COUNT, MPI_DOUBLE_INT, 0, w->start[0], LONG_ARRAY_COUNT,
                   MPI_DOUBLE_INT, MPI_MAXLOC, w->win);
    MPI_Win_fence(0, w->win);
    MPI_Get_accumulate(nullptr, 0, MPI_DATATYPE_NULL, pairs, LONG_ARRAY_COUNT, MPI_DOUBLE_INT, 0,
                       w->start[0], LONG_ARRAY_COUNT, MPI_DOUBLE_INT, MPI_NO_OP, w->win);
    MPI_Win_fence(0, w->win);
    for (int i = 0; i < LONG_ARRAY_COUNT; i++)
        assert_true(pairs[i].value == 2 && pairs[i].index == i % w->size);
}

WINDOW_TEST(test_strided_origin_target_and_result, sizeof(int[2][LONG_ARRAY_COUNT]))
{
    static int operands[3 * LONG_ARRAY_COUNT], old[4 * LONG_ARRAY_COUNT];
    int *memory = w->memory;
    for (int i = 0; i < LONG_ARRAY_COUNT; i++) {
        memory[2L * i] = i;
        operands[3L * i] = 7;
    }
    /* `origin` is one element shorter than `target`, so the last element is only fetched. */
    MPI_Datatype origin = create_vector_type(LONG_ARRAY_COUNT - 1, 1, 3, MPI_INT);
    MPI_Datatype target = create_vector_type(LONG_ARRAY_COUNT, 1, 2, MPI_INT);
    MPI_Datatype result = create_vector_type(LONG_ARRAY_COUNT, 1, 4, MPI_INT);
    MPI_Request requests[2];
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, w->next, 0, w->win);
    MPI_Rget_accumulate(operands, 1, origin, old, 1, result, w->next, w->start[w->next], 1, target,
                        MPI_SUM, w->win, &requests[0]);
    MPI_Raccumulate(operands, 1, origin, w->next, w->start[w->next], 1, target, MPI_PROD, w->win,
                    &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Win_unlock(w->next, w->win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < LONG_ARRAY_COUNT; i++) {
        assert_int_equal(memory[2L * i], i < LONG_ARRAY_COUNT - 1 ? (i + 7) * 7 : i);
        assert_true(old[4L * i] == i && !old[4L * i + 1] && !memory[2L * i + 1]);
    }
    MPI_Type_free(&origin);
    MPI_Type_free(&target);
    MPI_Type_free(&result);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_fetch_and_add_returns_unique_values, MINI_MPI_MANY_SIZES),
        mini_mpi_unit_test(test_concurrent_accumulates_lose_no_update, 1, 2, 3, 8),
        mini_mpi_unit_test(test_switch_to_accumulate_lock_loses_no_update, 2, 4),
        mini_mpi_unit_test(test_compare_and_swap_provides_mutual_exclusion, 1, 2, 7),
        mini_mpi_unit_test(test_threads_lock_different_targets, 2, 3),
        mini_mpi_unit_test(test_operations_on_every_width_and_alignment, 1, 2, 3),
        mini_mpi_unit_test(test_empty_accumulate_accepts_any_type, 1),
        mini_mpi_unit_test(test_maxloc_on_long_arrays, 1, 2, 5),
        mini_mpi_unit_test(test_strided_origin_target_and_result, 1, 2, 3),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
