/* The audit module's view of the process that loads it. */
#pragma once

#include <limits.h>

/* As the kernel passed them. They are set before ld.so calls any la_ function. */
extern char **process_arguments, **process_environment;

/* getenv, but returns "" if `name` is not set. */
const char *get_variable(const char *name);

/* Returns false if /proc is not mounted. */
bool get_executable_path(char path[static PATH_MAX]);

/* Runs `arguments` as a child process. Returns false if it ran and failed. */
bool run_program(const char *const *arguments);
