/*
 * One interface to windows of every flavor and memory kind, so that each test runs on all of them.
 */
#pragma once

#include <errno.h>

#include "tests/support/deny_syscalls.h"
#include "tests/support/ranks.h"

enum window_kind {
    ALLOCATED,
    SHARED,
    CREATED_ON_MALLOC,
    CREATED_ON_ALLOC_MEM,
    CREATED_ON_MIXED,
    DYNAMIC_ON_MIXED,
    /* These come last, because a seccomp filter cannot be removed. */
    CREATED_WITHOUT_CMA,
    DYNAMIC_WITHOUT_CMA,
    WINDOW_KIND_COUNT
};

struct window {
    MPI_Win win;
    int rank, size, next, previous;
    void *memory;
    MPI_Aint start[16]; /* the displacement of each rank's first byte; the unit is 1 */
    bool from_malloc, from_alloc_mem, dynamic;
};

static inline void deny_cma(void)
{
    deny_syscall(SYS_process_vm_readv, EPERM);
    deny_syscall(SYS_process_vm_writev, ENOSYS);
}

/* Creates a window of `bytes` zeroed bytes on each rank. */
static inline struct window window_open(enum window_kind kind, MPI_Aint bytes)
{
    struct window w = {.rank = get_rank(MPI_COMM_WORLD), .size = get_size(MPI_COMM_WORLD)};
    w.next = (w.rank + 1) % w.size;
    w.previous = (w.rank + w.size - 1) % w.size;
    if (kind == ALLOCATED || kind == SHARED) {
        (kind == SHARED ? MPI_Win_allocate_shared : MPI_Win_allocate)(
            bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.memory, &w.win);
        return w;
    }
    if (kind == CREATED_WITHOUT_CMA)
        deny_cma();
    bool is_mixed = kind == CREATED_ON_MIXED || kind == DYNAMIC_ON_MIXED;
    w.from_alloc_mem = kind == CREATED_ON_ALLOC_MEM || (is_mixed && w.rank % 2);
    w.from_malloc = !w.from_alloc_mem;
    w.dynamic = kind == DYNAMIC_ON_MIXED || kind == DYNAMIC_WITHOUT_CMA;
    if (w.from_malloc)
        w.memory = malloc(bytes);
    else
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &w.memory);
    memset(w.memory, 0, bytes);
    if (!w.dynamic) {
        MPI_Win_create(w.memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
        return w;
    }
    MPI_Aint address;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
    MPI_Win_attach(w.win, w.memory, bytes);
    MPI_Get_address(w.memory, &address);
    MPI_Allgather(&address, 1, MPI_AINT, w.start, 1, MPI_AINT, MPI_COMM_WORLD);
    return w;
}

static inline void window_close(struct window *w)
{
    MPI_Win_free(&w->win);
    assert_true(w->win == MPI_WIN_NULL);
    if (w->from_malloc)
        free(w->memory);
    else if (w->from_alloc_mem)
        MPI_Free_mem(w->memory);
}

static inline void run_on_every_window_kind(MPI_Aint bytes, void (*body)(const struct window *w))
{
    for (enum window_kind kind = 0; kind < WINDOW_KIND_COUNT; kind++) {
        struct window w = window_open(kind, bytes);
        body(&w);
        window_close(&w);
    }
}

/*
 * Defines the test `name`. The body that follows runs once per window kind, with the window in `w`.
 */
#define WINDOW_TEST(name, bytes)                                                                   \
    static void name##_body(const struct window *w);                                               \
    static void name(void **)                                                                      \
    {                                                                                              \
        run_on_every_window_kind(bytes, name##_body);                                              \
    }                                                                                              \
    static void name##_body(const struct window *w)

static inline MPI_Datatype create_vector_type(int count, int length, int stride,
                                              MPI_Datatype element_type)
{
    MPI_Datatype type;
    MPI_Type_vector(count, length, stride, element_type, &type);
    MPI_Type_commit(&type);
    return type;
}
