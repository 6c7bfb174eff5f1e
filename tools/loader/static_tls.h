/*
 * With an audit module, glibc sizes the static TLS block before it loads the program's libraries,
 * so a sanitizer's runtime or jemalloc may not fit. A large block for every process would
 * come out of every thread's stack. Instead, a process that needs one executes itself again, before
 * any of its code has run, with a larger glibc.rtld.optional_static_tls.
 */
#pragma once

#include <stddef.h>

/* Reads the tunable, and removes a value that static_tls_reserve set from the environment. */
void static_tls_init(void);

/* Accounts for a library that is loaded at start-up. May execute the program again. */
void static_tls_reserve(size_t bytes);
