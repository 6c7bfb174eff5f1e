/* Creating error handlers and attaching them to objects. */
#include "libmini_mpi/core/errhandler.h"

#include <stdlib.h>

#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/core/handle.h"

struct errhandler errors_are_fatal = {.object = {.kind = OBJECT_ERRHANDLER, .predefined = true}};
struct errhandler errors_abort = {.object = {.kind = OBJECT_ERRHANDLER, .predefined = true}};
struct errhandler errors_return = {.object = {.kind = OBJECT_ERRHANDLER, .predefined = true}};

struct object null_file = {.kind = OBJECT_FILE, .predefined = true, .errhandler = &errors_return};

struct errhandler *errhandler_create(enum object_kind kind, any_function *function)
{
    struct errhandler *handler = allocate(1, sizeof *handler);
    object_init(&handler->object, OBJECT_ERRHANDLER, nullptr, object_free);
    handler->object_kind = kind;
    handler->function = function;
    return handler;
}

int errhandler_set(struct object *object, struct errhandler *handler)
{
    if (handler->function && handler->object_kind != object->kind)
        return fail(MPI_ERR_ERRHANDLER, "errhandler is %p, which was created for %s, not %s",
                    get_handle(&handler->object), kind_traits[handler->object_kind].noun,
                    kind_traits[object->kind].noun);
    object_retain(&handler->object);
    if (object->errhandler)
        object_release(&object->errhandler->object);
    object->errhandler = handler;
    return MPI_SUCCESS;
}

struct errhandler *errhandler_get(const struct object *object)
{
    struct errhandler *handler = object->errhandler ? object->errhandler : &errors_are_fatal;
    object_retain(&handler->object);
    return handler;
}

void errhandler_inherit(struct object *object, const struct object *parent)
{
    object->errhandler = errhandler_get(parent);
}

int errhandler_call(struct object *object, int code, const char *call)
{
    set_error_message("the program raised error code %d", code);
    error_raise(object, code, call);
    return MPI_SUCCESS;
}

int mpi_errhandler_free(struct errhandler **errhandler)
{
    object_release(&(*errhandler)->object);
    *errhandler = nullptr;
    return MPI_SUCCESS;
}
