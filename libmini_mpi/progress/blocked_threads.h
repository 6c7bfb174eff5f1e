/* A rank's side of deadlock detection, which shm/diagnostics/deadlock.h explains. */
#pragma once

#include "libmini_mpi/progress/wait_report.h"

struct armed_endpoint {
    struct endpoint *endpoint;
    uint32_t armed; /* the doorbell's word before the last poll */
};

/*
 * Publishes that this thread has waited for BLOCKED_THRESHOLD_NS, and sleeps until the doorbell of
 * one of the `count` `endpoints` is notified.
 */
void sleep_as_blocked_thread(const struct armed_endpoint *endpoints, int count,
                             describe_wait_fn *describe, void *argument);

/* Publishes what an unsuccessful test call polls for, when the job is about to time out. */
void publish_polling_state(struct endpoint *endpoint, describe_wait_fn *describe, void *argument);

/* Publishes to the deadlock detector that this rank has finalized and will send nothing more. */
void publish_finalized_state(void);
