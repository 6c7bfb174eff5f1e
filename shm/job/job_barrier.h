/*
 * The barriers of MPI_Init and MPI_Finalize, each used once. They are counters in the control block
 * rather than collectives, so that the supervisor can enter them for a rank that has exited. The
 * last rank to enter notifies every doorbell: n increments and n wake-ups for n ranks.
 */
#pragma once

#include "shm/memory/arena.h"

enum job_barrier { JOB_BARRIER_INIT, JOB_BARRIER_FINALIZE, JOB_BARRIER_COUNT };

/* Idempotent: repeated calls count `rank` once. */
void job_barrier_enter(const struct arena *view, int rank, enum job_barrier barrier);

bool job_barrier_is_complete(enum job_barrier barrier);
