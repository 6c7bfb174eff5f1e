/* File errors: their MPI classes, and how the ranks of a collective call agree on an error. */
#pragma once

#include <stdint.h>

struct comm;

/* Fails with the MPI class of the errno value `error`, and "cannot VERB 'PATH': reason". */
int file_report_error(int error, const char *verb, const char *path);

/* Collective. If any rank's `error` is set, returns this rank's, or else the lowest such rank's. */
int file_agree_on_error(struct comm *comm, int error);

/* Collective. Fails on every rank unless all pass the same `value` for the parameter `name`. */
int file_check_same_value(struct comm *comm, int64_t value, const char *name);
