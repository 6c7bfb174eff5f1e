/*
 * Whether a job's processes run, and whether their PIDs are valid here. A PID names a different
 * process in another PID namespace, so a process can hold a record lock on one byte of the arena's
 * file: the kernel releases the lock at exit, and reports the owner's PID in the caller's
 * namespace.
 */
#pragma once

#include <sys/types.h>

#include "shm/memory/arena.h"

/* The value of `rank` that denotes the supervisor. */
enum { SUPERVISOR_INDEX = -1 };

/* The lock lasts until this process exits or closes an arena descriptor. Sets errno on failure. */
bool liveness_acquire_lock(const struct arena *view, int rank);

/* Returns -1 if no other process holds the lock, and 0 if its owner is in another PID namespace. */
pid_t liveness_get_lock_owner(const struct arena *view, int rank);

/* Whether the process that claimed `rank` still runs. */
bool liveness_is_rank_running(const struct arena *view, int rank);
