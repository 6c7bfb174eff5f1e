/* Makes one collective call in each of its three forms, so that a test is written once. */
#pragma once

#include "tests/support/ranks.h"

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORM_COUNT };

/*
 * Makes the blocking call, starts the nonblocking one or initializes the persistent one, by `form`.
 */
#define CALL(name, nonblocking_name, ...)                                                          \
    (form == BLOCKING      ? MPI_##name(__VA_ARGS__)                                               \
     : form == NONBLOCKING ? MPI_##nonblocking_name(__VA_ARGS__, request)                          \
                           : MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, request))

static inline void complete_request(enum form form, MPI_Request *request)
{
    if (form == PERSISTENT)
        MPI_Start(request);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT)
        MPI_Request_free(request);
}

/* Makes the call in `form` and waits for its completion. */
#define COMPLETE(...)                                                                              \
    do {                                                                                           \
        MPI_Request request[] = {MPI_REQUEST_NULL};                                                \
        CALL(__VA_ARGS__);                                                                         \
        complete_request(form, request);                                                           \
    } while (0)

/* MPI_INT followed by a gap of the same size. */
static inline MPI_Datatype create_spaced_int_type(void)
{
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
    MPI_Type_commit(&type);
    return type;
}
