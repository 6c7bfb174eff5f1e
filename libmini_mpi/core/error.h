/*
 * Hand-written functions return MPI_SUCCESS or `fail(error_class, format, ...)`. The binding then
 * calls the error handler. A fatal handler prints the message with the rank and the call's name.
 */
#pragma once

#include <inttypes.h>

#include "mpi.h"
#include "shm/base/base.h"

void set_error_message(const char *format, ...) PRINTF_LIKE(1) COLD;

/* A macro, so that compilers and analyzers see that the result is never MPI_SUCCESS. */
#define fail(error_class, ...) (set_error_message(__VA_ARGS__), (error_class))

#define require(condition, ...) (likely(condition) ? MPI_SUCCESS : fail(__VA_ARGS__))

static ALWAYS_INLINE int check_array(const void *array, int64_t length, const char *name)
{
    return require(array || length <= 0, MPI_ERR_ARG, "%s is NULL, but has %" PRId64 " elements",
                   name, length);
}

struct object;

/* A thread's current and last error. Too large for initial-exec thread-local storage. */
struct error_state {
    char message[1024];
    struct object *object;
    int last_code;
    char last_text[MPI_MAX_ERROR_STRING];
};

/*
 * Raises the error that the caller is about to return on the handler of `object`, instead of the
 * handler that the call's arguments select. Retains `object` until then.
 */
void set_error_object(struct object *object) COLD;

/* The message of this thread's last fail(), for an error that is stored and reported later. */
const char *get_error_message(void);

/* "; last in MPI_Send: <message>" if this thread's last error had `code`, else "". */
const char *get_last_error_text(int code);

/* For the bindings: calls the handler of `object`, or the default if null. Returns `code`. */
int error_raise(struct object *object, int code, const char *call) COLD;

/* Combines the error codes of two steps that must both run even if the first fails. */
static inline int get_first_error(int first, int second)
{
    return first != MPI_SUCCESS ? first : second;
}

/* Returns from the enclosing function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int tried = (call);                                                                        \
        if (unlikely(tried != MPI_SUCCESS))                                                        \
            return tried;                                                                          \
    } while (0)
