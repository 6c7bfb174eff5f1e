/* What a rank publishes in the control block while it is blocked; see diagnostics/deadlock.h. */
#pragma once

#include "shm/base/base.h"

enum { WAIT_TEXT_BYTES = 3968, MAX_AWAITED_RANKS = 16 };

/* `blocked_sequence` if no thread sleeps on the first endpoint. Every armed word is odd. */
enum { BLOCKED_ON_OTHER_ENDPOINTS = 2 };

struct blocked_state {
    _Atomic uint32_t blocked_sequence;   /* the doorbell's word; 0 if the rank can progress */
    _Atomic bool finalized;              /* it uses MPI again only if it starts a session */
    _Atomic bool in_session;             /* it may be waiting for a `finalized` rank */
    _Atomic int64_t heartbeat_ns;        /* when the rank last ran and confirmed `text` */
    _Atomic uint32_t quiescent_sequence; /* this field and the next: see scheduler.h */
    _Atomic bool requests_token;
    _Atomic bool flushed;    /* it has flushed its output after a deadlock */
    _Atomic int wake_signal; /* a signal whose handler could unblock it, or 0 */
    int awaited_count, awaited[MAX_AWAITED_RANKS];
    char text[WAIT_TEXT_BYTES]; /* with location markers; empty unless waiting or finalized */
};

struct job_control_block;

struct blocked_state *get_blocked_state(struct job_control_block *control, int rank_count,
                                        int rank);
struct blocked_state *get_own_blocked_state(void);
