/* Raising an error: storing its message, selecting its handler, and aborting if that is fatal. */
#include "libmini_mpi/core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "libmini_mpi/core/call.h"
#include "libmini_mpi/core/callback.h"
#include "libmini_mpi/core/errhandler.h"
#include "libmini_mpi/core/error_codes.h"
#include "libmini_mpi/core/handle.h"
#include "shm/job/job.h"
#include "shm/memory/arena.h"

void set_error_message(const char *format, ...)
{
    struct error_state *state = get_thread_error_state();
    /* A format argument may point to the previous message, so format into a temporary. */
    char text[sizeof state->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(state->message, text, sizeof text);
}

const char *get_error_message(void)
{
    return get_thread_error_state()->message;
}

const char *get_last_error_text(int code)
{
    const struct error_state *state = get_thread_error_state();
    return code == state->last_code ? state->last_text : "";
}

void set_error_object(struct object *object)
{
    struct error_state *state = get_thread_error_state();
    if (object)
        object_retain(object);
    if (state->object)
        object_release(state->object);
    state->object = object;
}

/* The endpoint to name in a fatal message, or null to name only the process. */
static const struct endpoint *find_error_endpoint(const struct object *object)
{
    if (!has_endpoints())
        return nullptr;
    const struct endpoint *endpoint = object && !object->predefined ? object->endpoint : nullptr;
    if (!endpoint)
        endpoint = call_get_sole_endpoint();
    return endpoint == &main_endpoint ? nullptr : endpoint;
}

[[noreturn]] static void abort_on_error(const struct endpoint *endpoint, int code, const char *call)
{
    const char *message = get_error_message();
    char prefix[64] = "";
    if (endpoint)
        snprintf(prefix, sizeof prefix, "rank %d: endpoint %d in ", arena.self,
                 ENDPOINT_BASE(endpoint)->index);
    else if (arena.process_count > 0)
        snprintf(prefix, sizeof prefix, "rank %d: ", arena.self);
    char description[MPI_MAX_ERROR_STRING];
    error_code_describe(code, description);
    /* An exit status has eight bits, and the shell reserves 126 and above. */
    job_fail(code > 0 && code < 126 ? code : 1, "%s%s: %s%s(%s)", prefix, call, message,
             *message ? " " : "", description);
}

struct raised_error {
    const struct errhandler *handler;
    void *handle;
    int code;              /* the handler may change it */
    struct object *object; /* retained, or null */
    bool locked;           /* the result of process_lock */
};

static void invoke_error_handler(void *argument)
{
    struct raised_error *error = argument;
    any_function *function = error->handler->function;
    switch (error->handler->object_kind) {
    case OBJECT_FILE:
        ((MPI_File_errhandler_function *)function)(&(MPI_File){error->handle}, &error->code);
        break;
    case OBJECT_SESSION:
        ((MPI_Session_errhandler_function *)function)(&(MPI_Session){error->handle}, &error->code);
        break;
    case OBJECT_WIN:
        ((MPI_Win_errhandler_function *)function)(&(MPI_Win){error->handle}, &error->code);
        break;
    default:
        ((MPI_Comm_errhandler_function *)function)(&(MPI_Comm){error->handle}, &error->code);
    }
}

static void release_error(void *argument)
{
    const struct raised_error *error = argument;
    get_thread_error_state()->message[0] = '\0';
    if (error->object)
        object_release(error->object);
    process_unlock(error->locked);
}

/*
 * Since MPI 4, an error with no object is raised on MPI_COMM_SELF. Older programs set a handler
 * only on MPI_COMM_WORLD, so that handler is used until MPI_COMM_SELF has one.
 */
static struct object *get_default_error_object(void)
{
    struct object *self = handle_find(OBJECT_COMM, MPI_COMM_SELF);
    return self->errhandler ? self : handle_find(OBJECT_COMM, MPI_COMM_WORLD);
}

int error_raise(struct object *object, int code, const char *call)
{
    struct raised_error error = {.code = code, .locked = process_lock()};
    struct error_state *state = get_thread_error_state();
    /* Move the reference out of `state`: a user's handler may make calls that also fail. */
    error.object = state->object;
    state->object = nullptr;
    if (error.object)
        object = error.object;
    else if (!object && call_state.initialized)
        object = get_default_error_object();

    state->last_code = *state->message ? code : MPI_SUCCESS;
    state->last_text[0] = '\0';
    if (*state->message)
        snprintf(state->last_text, sizeof state->last_text, "; last in %s: %.400s", call,
                 state->message);

    /* A failed constructor passes the error handler that the new object would have had. */
    bool is_errhandler = object && object->kind == OBJECT_ERRHANDLER;
    const struct errhandler *handler = is_errhandler ? (struct errhandler *)object
                                       : object      ? object->errhandler
                                                     : nullptr;
    if (handler && handler->function) {
        bool has_null_handle = is_errhandler || object == &null_file;
        error.handler = handler;
        error.handle =
            has_null_handle ? kind_traits[handler->object_kind].null_handle : get_handle(object);
        callback_run(invoke_error_handler, release_error, &error);
    } else if (handler != &errors_return) {
        abort_on_error(find_error_endpoint(object), code, call);
    }
    release_error(&error);
    return error.code;
}
