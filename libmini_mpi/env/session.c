/* The sessions model: MPI_Session_init, MPI_Session_finalize and process set queries. */
#include "libmini_mpi/core/session.h"

#include <stdlib.h>
#include <string.h>

#include "libmini_mpi/comm/group.h"
#include "libmini_mpi/comm/process_set.h"
#include "libmini_mpi/core/call.h"
#include "libmini_mpi/core/errhandler.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/core/info.h"
#include "libmini_mpi/core/memory_kinds.h"
#include "libmini_mpi/env/runtime.h"
#include "libmini_mpi/p2p/buffered.h"

static const struct {
    int level;
    const char *name;
} thread_levels[] = {
    {MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
    {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
    {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
    {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"},
};

/* The default is MPI_THREAD_MULTIPLE, because a library cannot know what other threads call. */
static int parse_thread_level(const struct info *info, int *level)
{
    const char *name = info_get(info, "thread_level");
    *level = MPI_THREAD_MULTIPLE;
    if (!name)
        return MPI_SUCCESS;
    for (int i = 0; i < LENGTH(thread_levels); i++) {
        *level = thread_levels[i].level;
        if (strcmp(name, thread_levels[i].name) == 0)
            return MPI_SUCCESS;
    }
    return fail(
        MPI_ERR_INFO_VALUE,
        "thread_level is \"%s\", not MPI_THREAD_SINGLE, _FUNNELED, _SERIALIZED or _MULTIPLE", name);
}

static void destroy_session(struct object *object)
{
    free(container_of(object, struct session, object)->memory_kinds);
    free(object);
}

int mpi_session_init(struct info *info, struct errhandler *errhandler, struct session **session)
{
    int level;
    TRY(parse_thread_level(info, &level));
    struct session *new_session = allocate(1, sizeof *new_session);
    object_init(&new_session->object, OBJECT_SESSION, nullptr, destroy_session);
    int error = errhandler_set(&new_session->object, errhandler);
    if (error != MPI_SUCCESS) {
        session_release(new_session);
        return error;
    }
    runtime_retain(level);
    call_state.session_count++;
    new_session->thread_level = level;
    new_session->memory_kinds = memory_kinds_negotiate(info);
    *session = new_session;
    return MPI_SUCCESS;
}

int mpi_session_finalize(struct session **session)
{
    send_buffers_close(*session);
    int error = runtime_release();
    assert(call_state.session_count > 0);
    call_state.session_count--;
    if (error != MPI_SUCCESS)
        set_error_object(&(*session)->object);
    session_release(*session);
    *session = nullptr;
    return error;
}

int mpi_session_get_info(struct session *session, struct info **info_used)
{
    *info_used = info_create();
    for (int i = 0; i < LENGTH(thread_levels); i++)
        if (thread_levels[i].level == session->thread_level)
            info_set(*info_used, "thread_level", thread_levels[i].name);
    memory_kinds_report(*info_used, session, nullptr);
    return MPI_SUCCESS;
}

static int require_process_set(const char *name, struct process_set *set)
{
    if (!process_set_find(name, set))
        return fail(MPI_ERR_ARG, "pset_name is \"%s\", not mpi://WORLD or mpi://SELF", name);
    return MPI_SUCCESS;
}

int mpi_session_get_num_psets(struct session *, int *npset_names)
{
    *npset_names = PROCESS_SET_COUNT;
    return MPI_SUCCESS;
}

int mpi_session_get_nth_pset(struct session *, int n, int *pset_len, char *pset_name)
{
    if (n >= PROCESS_SET_COUNT)
        return fail(MPI_ERR_ARG, "n is %d, but there are %d process sets", n, PROCESS_SET_COUNT);
    if (*pset_len < 0)
        return fail(MPI_ERR_ARG, "pset_len is %d, but must not be negative", *pset_len);
    copy_string_result(process_set_get(n).name, pset_name, pset_len);
    return MPI_SUCCESS;
}

int mpi_session_get_pset_info(struct session *, const char *pset_name, struct info **info)
{
    struct process_set set;
    TRY(require_process_set(pset_name, &set));
    *info = info_create();
    info_set_number(*info, "mpi_size", set.size);
    return MPI_SUCCESS;
}

int mpi_group_from_session_pset(struct session *session, const char *pset_name,
                                struct group **newgroup)
{
    struct process_set set;
    TRY(require_process_set(pset_name, &set));
    *newgroup = group_create_world_range(set.first, set.size, session);
    return MPI_SUCCESS;
}
