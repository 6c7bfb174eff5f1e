/*
 * The deterministic scheduler of --shuffle, which makes a job's races repeatable. Ranks run in
 * parallel, but defer every timing-dependent choice until the job is quiescent: each rank is asleep
 * after its last poll, or has left. That state depends only on the earlier choices. The seed then
 * selects one rank to receive the token, which permits one choice.
 */
#pragma once

#include "shm/base/base.h"

/* Call before sleeping on doorbell word `armed`. The last rank to call it grants the token. */
void scheduler_enter_quiescence(uint32_t armed, bool requests_token);
void scheduler_exit_quiescence(void);

/* Grants the token to a rank that requests it, if the job is quiescent. */
void scheduler_grant_token(void);

/* Returns true, and exits quiescence, if this rank has been granted the token. */
bool scheduler_try_acquire_token(void);

/* For a job that does not become quiescent: every later scheduler_try_acquire_token succeeds. */
void scheduler_disable_replay(const char *reason);

/* Whether a debugger is attached to any rank, in which case quiescence has no timeout. */
bool is_any_rank_debugged(void);

/* Returns a hash of the seed, `first` and `second`, which is equal on every rank. */
uint64_t scheduler_get_random(uint64_t first, uint64_t second);
