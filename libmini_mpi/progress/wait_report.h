/*
 * A wait report describes what a blocked thread waits for, by the program's calls, ranks and tags.
 */
#pragma once

#include <stdio.h>

#include "shm/diagnostics/deadlock.h"

struct comm;
struct endpoint;
struct request;
struct message_address;

enum { MAX_REPORTED_REQUESTS = 6 };

/* Tests whether a collective waits for a rank in a different call. If so, `run` ends the wait. */
struct mismatch_check {
    bool (*run)(void *argument);
    void *argument;
};

struct wait_report {
    struct endpoint *endpoint;
    FILE *text;
    int request_count; /* pending requests seen so far */
    const struct message_address *probe;
    int awaited_count, awaited[MAX_AWAITED_RANKS];
    int mismatch_check_count;
    struct mismatch_check mismatch_checks[MAX_REPORTED_REQUESTS];
};

/* Appends text after the call's name, such as " from rank 1". `argument` is the wait's argument. */
typedef void describe_wait_fn(struct wait_report *report, void *argument);

/* Writes the current call's name and location, then calls `describe` unless it is null. */
void write_wait_report(struct wait_report *report, describe_wait_fn *describe, void *argument);

/* Building blocks for an describe_wait_fn. */
void describe_request(struct wait_report *report, void *argument);
void describe_comm(struct wait_report *report, struct comm *comm);
/* Appends ", waiting for rank 2", and records the edge of the wait-for graph. */
void describe_awaited_rank(struct wait_report *report, const struct comm *comm, int rank);
/* Records the edge of the wait-for graph, and prints nothing. */
void record_awaited_rank(struct wait_report *report, const struct comm *comm, int rank);
void add_mismatch_check(struct wait_report *report, bool (*run)(void *argument), void *argument);

/* Also used by reports other than wait reports. */
void print_comm(FILE *text, struct comm *comm);
void print_rank(FILE *text, const struct comm *comm, int rank);
