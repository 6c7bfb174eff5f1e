/* The state of one rank of a window that every origin reads and writes, in the arena. */
#pragma once

#include "libmini_mpi/rma/attachments.h"

/* Fields that are written at different rates are in separate cache lines. */
struct win_control_block {
    /* target_lock.h */
    alignas(2 * CACHE_LINE) _Atomic int holder_count; /* -1 if the lock is held exclusively */
    _Atomic int waiter_count, exclusive_waiter_count;

    /* accumulate.c */
    alignas(2 * CACHE_LINE) _Atomic bool accumulate_lock;
    alignas(2 * CACHE_LINE) _Atomic bool atomics_disabled;
    alignas(2 * CACHE_LINE) _Atomic bool in_atomic;

    /* dynamic.c */
    alignas(2 * CACHE_LINE) _Atomic uint64_t detach_count;
    alignas(2 * CACHE_LINE) _Atomic bool attachments_lock;
    struct attachment_tree attachments;

    /* active.c */
    alignas(2 * CACHE_LINE) _Atomic unsigned completion_count;

    struct {
        _Atomic uint8_t post_count; /* exposure epochs that the rank has opened to this one */
        _Atomic bool requests_exclusive;
        _Atomic int64_t waiting_since_ns; /* for this target's lock; 0 if not waiting */
    } ranks[];
};
