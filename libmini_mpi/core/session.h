/* A session: a reference to the runtime that does not need MPI_Init. */
#pragma once

#include "libmini_mpi/core/object.h"

struct session {
    struct object object;
    int thread_level;
    char *memory_kinds; /* mpi_memory_alloc_kinds */
    struct send_buffer *send_buffer;
};

/* session_retain and session_release accept null, which stands for the world model. */
static inline struct session *session_retain(struct session *session)
{
    if (session)
        object_retain(&session->object);
    return session;
}

static inline void session_release(struct session *session)
{
    if (session)
        object_release(&session->object);
}
