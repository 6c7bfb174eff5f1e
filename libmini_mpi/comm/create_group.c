#include "libmini_mpi/comm/create_group.h"

#include <stdlib.h>
#include <string.h>

#include "libmini_mpi/comm/constructor.h"
#include "libmini_mpi/core/errhandler.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/core/session.h"

static int send_setup_message(struct message_address address, const void *data, int64_t bytes)
{
    return request_finish(message_send(address, cursor_make_contiguous(data, bytes), false),
                          nullptr);
}

static int receive_setup_message(struct message_address address, void *data, int64_t bytes)
{
    MPI_Status status;
    int error =
        request_finish(message_receive(address, cursor_make_contiguous(data, bytes)), &status);
    if (error != MPI_SUCCESS || status_get_bytes(&status) != bytes)
        return fail(MPI_ERR_GROUP, "rank %d is creating a different communicator with tag %d",
                    address.peer, address.tag);
    return MPI_SUCCESS;
}

int exchange_setup_messages(struct message_address address, const void *send_data,
                            int64_t send_bytes, void *receive_data, int64_t receive_bytes)
{
    struct request *send_request =
        message_send(address, cursor_make_contiguous(send_data, send_bytes), false);
    int error = receive_setup_message(address, receive_data, receive_bytes);
    return get_first_error(error, request_finish(send_request, nullptr));
}

/* A linear allgather through rank 0 of `group`. `ranks` are the members' ranks in `parent`. */
static int allgather_members(const struct group *group, struct comm *parent, const int *ranks,
                             int tag, const struct comm_member *self, struct comm_member *members)
{
    struct message_address address = {parent, CONTEXT_COMM_CREATE, ranks[0], tag};
    int64_t bytes = group->size * (int64_t)sizeof *members;
    if (group->rank != 0)
        return exchange_setup_messages(address, self, sizeof *self, members, bytes);
    members[0] = *self;
    for (int i = 1; i < group->size; i++) {
        address.peer = ranks[i];
        TRY(receive_setup_message(address, &members[i], sizeof *members));
    }
    for (int i = 1; i < group->size; i++) {
        address.peer = ranks[i];
        TRY(send_setup_message(address, members, bytes));
    }
    return MPI_SUCCESS;
}

/* Populates `comm` with the members of `group`, which must include the caller. */
static int populate_from_group(struct comm *comm, const struct group *group, struct comm *parent,
                               int tag)
{
    struct group *parent_group = group_create_local(parent);
    int *ranks = allocate(group->size, sizeof *ranks);
    struct comm_member *members = allocate(group->size, sizeof *members);
    int error = group_translate_all(group, parent_group, ranks);
    if (error == MPI_SUCCESS)
        error = allgather_members(group, parent, ranks, tag, &comm->self, members);
    for (int i = 0; error == MPI_SUCCESS && i < group->size; i++)
        if (members[i].endpoint != group->ids[i])
            error = fail(
                MPI_ERR_GROUP,
                "group is not the same on all its members: its rank %d is a different process", i);
    if (error == MPI_SUCCESS)
        comm_populate(comm, group->rank, group->size, members);
    else
        free(members);
    free(ranks);
    object_release(&parent_group->object);
    return error;
}

int mpi_comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **newcomm)
{
    TRY(comm_check_intra(comm, "comm"));
    TRY(group_check_endpoint(group, "group", comm->object.endpoint));
    if (group->rank == MPI_UNDEFINED)
        return MPI_SUCCESS;
    struct comm *child = comm_reserve_child(comm);
    return comm_finish_construction(child, populate_from_group(child, group, comm, tag), nullptr,
                                    newcomm);
}

int hash_stringtag(const char *stringtag, int *tag)
{
    if (strnlen(stringtag, MPI_MAX_STRINGTAG_LEN + 1) > MPI_MAX_STRINGTAG_LEN)
        return fail(MPI_ERR_ARG,
                    "stringtag is \"%.20s...\", longer than MPI_MAX_STRINGTAG_LEN (%d)", stringtag,
                    MPI_MAX_STRINGTAG_LEN);
    uint32_t hash = 2166136261U; /* FNV-1a */
    for (const char *next = stringtag; *next; next++)
        hash = (hash ^ (unsigned char)*next) * 16777619U;
    *tag = (int)(hash >> 2 | 1U << 30);
    return MPI_SUCCESS;
}

int check_process_group(const struct group *group, const char *name)
{
    for (int rank = 0; rank < group->size; rank++)
        TRY(require(group->ids[rank] < comm_world.size, MPI_ERR_GROUP,
                    "rank %d of %s is an endpoint, but this call accepts only processes", rank,
                    name));
    return group_check_endpoint(group, name, &main_endpoint);
}

int create_comm_from_group(struct group *group, int tag, struct errhandler *errhandler,
                           const struct info *info, struct comm **result)
{
    struct comm *comm = comm_reserve(group->endpoint);
    comm->session = session_retain(group->session);
    int error = errhandler_set(&comm->object, errhandler);
    if (error == MPI_SUCCESS)
        error = populate_from_group(comm, group, &comm_world, tag);
    return comm_finish_construction(comm, error, info, result);
}

int mpi_comm_create_from_group(struct group *group, const char *stringtag, struct info *info,
                               struct errhandler *errhandler, struct comm **newcomm)
{
    int tag;
    TRY(hash_stringtag(stringtag, &tag));
    if (group->rank == MPI_UNDEFINED)
        return MPI_SUCCESS;
    TRY(check_process_group(group, "group"));
    return create_comm_from_group(group, tag, errhandler, info, newcomm);
}
