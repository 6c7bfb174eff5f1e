/*
 * The audit module is not linked to libc, of which ld.so would load a second copy into every
 * process. freestanding.c defines the few libc functions that it calls. They do not set errno.
 */
#pragma once

#include <sys/syscall.h>

/* Returns the kernel's result, which is a negative error number on failure. */
long invoke_syscall(long number, const long arguments[static 6]);
#define SYSCALL(number, ...) invoke_syscall(number, (const long[6]){__VA_ARGS__})
