/*
 * Quiescence detection by two snapshots, for the deadlock detector and the --shuffle scheduler.
 *
 * Before it sleeps, an endpoint publishes a sequence: the word that its doorbell had before its
 * last poll. Every notification changes that word, so an endpoint whose sequence still equals the
 * word has no event to process. One snapshot is not atomic, but two with equal fingerprints prove
 * that all endpoints were idle at one instant between them.
 */
#pragma once

#include "shm/base/base.h"

/*
 * Every armed doorbell word is odd. An even sequence other than SEQUENCE_RUNNING counts as idle,
 * whatever the doorbell's word is.
 */
enum { SEQUENCE_RUNNING = 0, SEQUENCE_INACTIVE = 4 };

/* Returns the sequence of endpoint `id`. May be called twice for one `id` in a snapshot. */
typedef uint32_t read_sequence_fn(int id, void *context);

/*
 * Returns the fingerprint of endpoints 0 to `id_count` - 1, read in descending order. If one is
 * running, stores it in *running_id and returns 0. Checks *running_id first, which makes most
 * snapshots of a running job O(1).
 */
uint64_t take_snapshot(int id_count, read_sequence_fn *read_sequence, void *context,
                       int *running_id);
