/* Determines which MPI a program or a process uses. */
#pragma once

#include <sys/types.h>

#include "tools/common/tool.h"

/* Whether ld.so would load this installation's library for the executable `path` anyway. */
bool is_linked_to_installed_library(const char *path, const char *ld_library_path);

/* Whether the executable `path` names an MPI library other than this installation's. */
bool needs_redirection(const char *path);

/* Whether `path` is an executable into which another MPI is linked statically. */
bool has_static_foreign_mpi(const char *path);

/*
 * A job_config.validate_rank. Finds another MPI in `pid` and its descendants where the audit module
 * cannot: in a static executable, or after a command has cleared the environment.
 */
const char *check_foreign_mpi(int rank, pid_t pid);
