/* Error handlers. An object whose `errhandler` is null has MPI_ERRORS_ARE_FATAL. */
#pragma once

#include "libmini_mpi/core/object.h"

typedef void any_function(void);

struct errhandler {
    struct object object;
    enum object_kind object_kind; /* the kind of object that `function` accepts */
    any_function *function;       /* null in the predefined handlers */
};

extern struct errhandler errors_are_fatal, errors_abort, errors_return;

/* Holds the handler of MPI_FILE_NULL, which new files inherit. */
extern struct object null_file;

static inline struct object *get_file_error_object(void *file)
{
    return file ? file : &null_file;
}

struct errhandler *errhandler_create(enum object_kind kind, any_function *function);

/* Fails if `handler` was created for another kind of object. */
int errhandler_set(struct object *object, struct errhandler *handler);

/* Returns a new reference to the handler of `object`. */
struct errhandler *errhandler_get(const struct object *object);

/* Copies the handler of `parent` to `object`, which is of the same kind and has no handler yet. */
void errhandler_inherit(struct object *object, const struct object *parent);

/* Implements MPI_Comm_call_errhandler and its file, session and window variants. */
int errhandler_call(struct object *object, int code, const char *call);
