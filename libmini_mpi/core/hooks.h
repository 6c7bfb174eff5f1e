/*
 * The interfaces through which the library reaches --trace, --check and --shuffle. MPI_Init sets a
 * member of `hooks` only if its option is on, so a job without it pays one untaken branch.
 */
#pragma once

#include "mpi.h"
#include "shm/base/base.h"

struct wait_report;
struct channel;
struct unexpected_message;
struct object;
struct backoff;
struct request;
struct request_array;
struct message_address;
struct collective_state;
struct p2p_request;

/* A trace event that has begun and not yet ended. */
struct open_trace_event {
    uint64_t log_index; /* 0 for no event */
    int64_t start;
    uint16_t name, comm;
};

struct trace_hooks {
    /* Maps this rank's log. Called once, before the others. */
    void (*attach_log)(void);
    /* `comm` may be null. */
    struct open_trace_event (*begin_call)(const char *name, struct object *comm);
    void (*end_call)(struct open_trace_event call);
    /* A schedule's round. Unless it is `blocking`, it may end in another call or thread. */
    struct open_trace_event (*begin_round)(const char *algorithm, int round, bool blocking);
    void (*end_round)(struct open_trace_event round);
    /* After shared_begin: makes `state` record each of its steps. */
    void (*instrument_steps)(struct collective_state *state);
    /* Just before the first packet of a message is sent. */
    void (*record_send)(const struct channel *channel, int tag, int64_t bytes);
    /* When a receive matches the message whose first packet had `sequence_number`. */
    void (*record_receive)(const struct channel *channel, uint32_t sequence_number, int tag,
                           int64_t bytes);
};

/* Besides these, the entry points call checked_X in place of mpi_X where check/ defines one. */
struct check_hooks {
    /* The current call returns a handle of `object` to the program. */
    void (*record_handle)(const struct object *object);
    /* These three are called for requests that have a `buffer_tracker`. */
    void (*start_request)(struct request *request);
    void (*finish_request)(struct request *request);
    void (*free_request)(struct request *request);
    /* Collective, in MPI_Finalize: reports pending requests, unreceived messages and leaks. */
    void (*report_leaks)(void);
};

/* Each hook makes a decision that would otherwise depend on timing. */
struct shuffle_hooks {
    /* Returns true if the scheduler will match `receive` later, in place of the match tables. */
    bool (*defer_receive)(struct p2p_request *receive);
    /* Returns true, with the result in *message, if the scheduler has run the probe. */
    bool (*probe_message)(const struct message_address *address, bool blocking,
                          struct unexpected_message **message);
    /* Before each step of a wait on main_endpoint. Returns true if it has replaced the step. */
    bool (*pause_wait)(struct backoff *backoff);
    /* Replaces endpoint_test_condition on main_endpoint. */
    bool (*test_condition)(bool (*condition)(void *),
                           void (*describe)(struct wait_report *, void *), void *argument);
    /* Makes one pending decision at once, for a wait that never sleeps. False if there is none. */
    bool (*make_decision)(void);
    /* Waits until the set of complete requests no longer depends on timing. */
    void (*await_quiescence)(struct request_array requests);
    /* Like await_quiescence, then returns the index of a complete request, or MPI_UNDEFINED. */
    int (*select_complete)(struct request_array requests);
    /* Puts the results of MPI_Waitsome in a seeded order. `statuses` may be null. */
    void (*permute_results)(int count, int *indices, MPI_Status *statuses);
};

extern struct hooks {
    const struct trace_hooks *trace;
    const struct check_hooks *check;
    const struct shuffle_hooks *shuffle;
} hooks __attribute__((visibility("hidden")));

/* Defined by trace/ and check/. */
extern const struct trace_hooks trace_hooks;
extern const struct check_hooks check_hooks;
extern const struct shuffle_hooks shuffle_hooks;
