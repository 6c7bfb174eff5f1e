/* Runs plug-in code in a child process, so that it cannot decide the tool's exit status. */
#pragma once

#include "colls/collective.h"

/*
 * Returns function(argument), or the nonzero exit status of the tool's own code. If a plug-in
 * exits, crashes or exceeds its CPU time limit, prints a diagnostic and returns STATUS_FAILURE.
 */
int run_in_child_process(int (*function)(void *), void *argument);

/* The functions below are for use inside `function`. */

/*
 * Bracket plug-in code: the compilation of `call`'s schedule, or dlopen if `call` is null.
 * enter_plugin restarts the CPU timer. `origin` identifies the plug-in in diagnostics.
 */
void enter_plugin(const char *origin, const struct collective *call);
void leave_plugin(void);

/* At most one temporary directory exists. run_in_child_process removes it if `function` has not. */
const char *create_temporary_directory(void);
void remove_temporary_directory(void);
