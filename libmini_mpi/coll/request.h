/* The request of a nonblocking or persistent collective, whichever engine runs it. */
#pragma once

#include "libmini_mpi/coll/blocks.h"
#include "libmini_mpi/coll/coll.h"
#include "libmini_mpi/progress/request.h"

/* The first member of an engine's request. Its `release` calls collective_release_arguments. */
struct coll_request {
    struct request request;
    struct collective call;
};

/* An engine's two classes differ only in `start`, which is what makes a request persistent. */
struct coll_request_classes {
    struct request_class nonblocking, persistent;
};

#define COLL_REQUEST_CLASSES(start_function, ...)                                                  \
    {                                                                                              \
        .nonblocking = {__VA_ARGS__}, .persistent = {.start = (start_function), __VA_ARGS__ }      \
    }

/* Creates *form.request, of `bytes`, with a copy of `call` that retains the call's arguments. */
static inline void *coll_request_create(const struct coll_request_classes *classes, size_t bytes,
                                        const struct collective *call, struct comm *comm,
                                        struct coll_form form)
{
    assert(form.mode != COLL_BLOCKING && bytes >= sizeof(struct coll_request));
    struct coll_request *self =
        request_create(form.mode == COLL_PERSISTENT ? &classes->persistent : &classes->nonblocking,
                       bytes, comm->object.endpoint, &comm->object);
    self->call = *call;
    collective_retain_arguments(&self->call);
    *form.request = &self->request;
    return self;
}

/* Starts a nonblocking *form.request. A persistent one stays inactive until MPI_Start. */
static inline int coll_request_submit(const struct coll_request_classes *classes,
                                      struct coll_form form)
{
    return form.mode == COLL_PERSISTENT ? MPI_SUCCESS : classes->persistent.start(*form.request);
}

/* Completes `request` with `error`, whose message is this thread's current error message. */
static inline void coll_request_complete(struct request *request, int error)
{
    if (unlikely(error != MPI_SUCCESS))
        request_set_error(request, error, "%s", get_error_message());
    request_complete(request);
}
