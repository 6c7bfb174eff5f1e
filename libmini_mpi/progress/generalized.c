/* Generalized requests: nonblocking operations that the program implements. */
#include "libmini_mpi/core/callback.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/core/handle.h"
#include "libmini_mpi/progress/request.h"

struct generalized_request {
    struct request request;
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *free;
    MPI_Grequest_cancel_function *cancel;
    void *extra_state;
    bool freed_early;
};

struct request_callback {
    struct generalized_request *generalized;
    MPI_Status *status;
    int code;
};

static void invoke_query_fn(void *argument)
{
    struct request_callback *call = argument;
    call->code = call->generalized->query(call->generalized->extra_state, call->status);
}

static void invoke_cancel_fn(void *argument)
{
    struct request_callback *call = argument;
    call->code = call->generalized->cancel(call->generalized->extra_state,
                                           !request_is_pending(&call->generalized->request));
}

static void invoke_free_fn(void *argument)
{
    struct request_callback *call = argument;
    call->code = call->generalized->free(call->generalized->extra_state);
}

static int run_request_callback(void (*invoke)(void *), struct generalized_request *generalized,
                                MPI_Status *status, const char *name)
{
    struct request_callback call = {.generalized = generalized, .status = status};
    callback_run(invoke, nullptr, &call);
    if (call.code != MPI_SUCCESS)
        return fail(call.code, "the request's %s returned %d", name, call.code);
    return MPI_SUCCESS;
}

static int query_grequest(struct request *request, MPI_Status *status)
{
    struct generalized_request *generalized = (struct generalized_request *)request;
    return generalized->query
               ? run_request_callback(invoke_query_fn, generalized, status, "query_fn")
               : MPI_SUCCESS;
}

static int cancel_grequest(struct request *request)
{
    struct generalized_request *generalized = (struct generalized_request *)request;
    if (!generalized->cancel)
        return MPI_SUCCESS;
    return run_request_callback(invoke_cancel_fn, generalized, nullptr, "cancel_fn");
}

static int retire_grequest(struct request *request)
{
    struct generalized_request *generalized = (struct generalized_request *)request;
    if (!request_is_pending(request))
        return generalized->free
                   ? run_request_callback(invoke_free_fn, generalized, nullptr, "free_fn")
                   : MPI_SUCCESS;
    /* The program freed a pending request. Keep its handle valid for MPI_Grequest_complete. */
    generalized->freed_early = true;
    handle_export(request);
    return MPI_SUCCESS;
}

static const struct request_class generalized_class = {
    .query = query_grequest, .cancel = cancel_grequest, .retire = retire_grequest};

int mpi_grequest_start(MPI_Grequest_query_function *query_fn, MPI_Grequest_free_function *free_fn,
                       MPI_Grequest_cancel_function *cancel_fn, void *extra_state,
                       struct request **request)
{
    struct generalized_request *generalized =
        request_create(&generalized_class, sizeof *generalized, &main_endpoint, nullptr);
    generalized->query = query_fn;
    generalized->free = free_fn;
    generalized->cancel = cancel_fn;
    generalized->extra_state = extra_state;
    *request = &generalized->request;
    return MPI_SUCCESS;
}

int mpi_grequest_complete(struct request *request)
{
    if (request->class != &generalized_class || !request_is_pending(request))
        return fail(MPI_ERR_REQUEST, "request is %s",
                    request->class == &generalized_class ? "already complete"
                                                         : "not a generalized request");
    object_retain(&request->object);
    request_complete(request);
    int error = ((struct generalized_request *)request)->freed_early ? retire_grequest(request)
                                                                     : MPI_SUCCESS;
    object_release(&request->object);
    return error;
}
