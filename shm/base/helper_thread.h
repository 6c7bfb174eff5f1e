/* The library's internal threads. They block all signals and make no MPI calls. */
#pragma once

#include <sys/types.h>

enum helper_thread_kind { HELPER_COPY_SERVER, HELPER_IO_SUBMITTER, HELPER_KIND_COUNT };

/* At most one of each kind runs at a time. Returns 0 or an errno value. */
int helper_thread_start(enum helper_thread_kind kind, void (*body)(void));
void helper_thread_join(enum helper_thread_kind kind);

/* `thread_id` is a gettid() value. The deadlock detector ignores helper threads. */
bool is_helper_thread(pid_t thread_id);
