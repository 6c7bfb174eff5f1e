/* Helpers shared by the command-line tools. */
#pragma once

#include <stdio.h>

#include "shm/topology/placement.h"

/* Returns the directory that contains bin, lib and include, found from the executable's path. */
const char *get_install_prefix(void);

/* For search paths. Unlike include and lib, these directories contain no other package's files. */
#define PRIVATE_INCLUDE_DIRECTORY "include/mini_mpi"
#define PRIVATE_LIBRARY_DIRECTORY "lib/mini_mpi"

/* asprintf, with a fatal error on failure. Tools are short-lived and need not free the result. */
char *format_text(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Prints "<tool>: <message>" and exits with `status`. */
[[noreturn]] void exit_with_error(int status, const char *format, ...) PRINTF_LIKE(2);

/* `items` is null-terminated, as exec requires. */
struct string_vector {
    char **items;
    int count;
};

void string_vector_append(struct string_vector *vector, const char *string);

/* Prints one line per rank with its CPUs and memory node. */
void print_bindings(FILE *out, const struct topology *topology, const struct cpu_binding *bindings,
                    int rank_count, bool oversubscribed);

/* Quotes `word` for the shell. A leading flag stays outside the quotes, as CMake requires. */
void print_shell_quoted(FILE *out, const char *word);
