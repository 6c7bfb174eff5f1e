/* Adapters that call a program's operations, error handlers and generalized requests. */
#include "libmini_mpi/abi/overrides.h"
#include "libmini_mpi/abi/status.h"
#include "libmini_mpi/op/op.h"

/* Reduction operations */

static void call_foreign_op(const struct op *op, void *in, void *inout, int count,
                            struct datatype *type)
{
    foreign_datatype handle = EXPORT_HANDLE(DATATYPE, get_datatype_handle(type));
    ((void (*)(void *, void *, int *, foreign_datatype *))op->function)(in, inout, &count, &handle);
}

static void call_foreign_large_op(const struct op *op, void *in, void *inout, int count,
                                  struct datatype *type)
{
    foreign_datatype handle = EXPORT_HANDLE(DATATYPE, get_datatype_handle(type));
    ((void (*)(void *, void *, MPI_Count *, foreign_datatype *))op->function)(
        in, inout, &(MPI_Count){count}, &handle);
}

int foreign_mpi_op_create(MPI_User_function *user_fn, int commute, struct op **op)
{
    TRY(mpi_op_create(user_fn, commute, op));
    (*op)->call = call_foreign_op;
    return MPI_SUCCESS;
}

int foreign_mpi_op_create_c(MPI_User_function_c *user_fn, int commute, struct op **op)
{
    TRY(mpi_op_create_c(user_fn, commute, op));
    (*op)->call = call_foreign_large_op;
    return MPI_SUCCESS;
}

/* Error handlers. The runtime passes no state, so an adapter finds the handler by the object. */

struct foreign_errhandler {
    struct errhandler base; /* its `function` is an adapter */
    any_function *function;
};

thread_local const struct errhandler *constructor_errhandler;

static void call_foreign_errhandler(enum object_kind kind, const void *handle, int *code)
{
    const struct object *object = handle_find(kind, handle);
    if (handle == MPI_FILE_NULL)
        object = &null_file;
    any_function *function = container_of(object ? object->errhandler : constructor_errhandler,
                                          const struct foreign_errhandler, base)
                                 ->function;
    intptr_t value = export_handle(kind, handle);
    int foreign_code = export_error(*code);
    /* Handlers written for Open MPI may read two further arguments: a string and a null pointer. */
    if (kind == OBJECT_FILE)
        ((void (*)(foreign_file *, int *, ...))function)(
            &(foreign_file){(foreign_file)value}, &foreign_code, get_error_message(), nullptr);
    else
        ((void (*)(foreign_handle *, int *, ...))function)(
            &(foreign_handle){(foreign_handle)value}, &foreign_code, get_error_message(), nullptr);
    *code = import_error(foreign_code);
}

static void call_comm_errhandler(MPI_Comm *comm, int *code, ...)
{
    call_foreign_errhandler(OBJECT_COMM, *comm, code);
}

static void call_file_errhandler(MPI_File *file, int *code, ...)
{
    call_foreign_errhandler(OBJECT_FILE, *file, code);
}

static void call_session_errhandler(MPI_Session *session, int *code, ...)
{
    call_foreign_errhandler(OBJECT_SESSION, *session, code);
}

static void call_win_errhandler(MPI_Win *win, int *code, ...)
{
    call_foreign_errhandler(OBJECT_WIN, *win, code);
}

struct errhandler *foreign_errhandler_create(enum object_kind kind, any_function *function)
{
    static any_function *const adapters[] = {[OBJECT_COMM] = (any_function *)call_comm_errhandler,
                                             [OBJECT_FILE] = (any_function *)call_file_errhandler,
                                             [OBJECT_SESSION] =
                                                 (any_function *)call_session_errhandler,
                                             [OBJECT_WIN] = (any_function *)call_win_errhandler};
    struct foreign_errhandler *handler =
        reallocate(errhandler_create(kind, adapters[kind]), 1, sizeof *handler);
    handler->function = function;
    return &handler->base;
}

/* Generalized requests */

struct foreign_grequest {
    int (*query)(void *state, foreign_status *status);
    MPI_Grequest_free_function *free;
    MPI_Grequest_cancel_function *cancel;
    void *extra_state;
};

static int query_foreign_grequest(void *state, MPI_Status *status)
{
    const struct foreign_grequest *request = state;
    foreign_status exported = {};
    finish_status(&exported, status);
    int code = request->query(request->extra_state, &exported);
    unpack_status(&exported, status);
    status->MPI_SOURCE = import_rank(status->MPI_SOURCE);
    status->MPI_TAG = import_tag(status->MPI_TAG);
    status->MPI_ERROR = import_error(status->MPI_ERROR);
    return import_error(code);
}

static int cancel_foreign_grequest(void *state, int complete)
{
    const struct foreign_grequest *request = state;
    return import_error(request->cancel(request->extra_state, complete));
}

static int free_foreign_grequest(void *state)
{
    struct foreign_grequest request = *(struct foreign_grequest *)state;
    free(state);
    return request.free ? import_error(request.free(request.extra_state)) : MPI_SUCCESS;
}

int foreign_mpi_grequest_start(MPI_Grequest_query_function *query_fn,
                               MPI_Grequest_free_function *free_fn,
                               MPI_Grequest_cancel_function *cancel_fn, void *extra_state,
                               struct request **request)
{
    struct foreign_grequest *state = allocate(1, sizeof *state);
    *state = (struct foreign_grequest){(typeof(state->query))(any_function *)query_fn, free_fn,
                                       cancel_fn, extra_state};
    return mpi_grequest_start(query_fn ? query_foreign_grequest : nullptr, free_foreign_grequest,
                              cancel_fn ? cancel_foreign_grequest : nullptr, state, request);
}
