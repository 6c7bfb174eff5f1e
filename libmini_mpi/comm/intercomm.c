/*
 * Creates intercommunicators. The two groups share no communicator, so their leaders exchange the
 * member lists in point-to-point messages, and each broadcasts the result to its own group.
 */
#include <stdlib.h>

#include "libmini_mpi/comm/constructor.h"
#include "libmini_mpi/comm/create_group.h"
#include "libmini_mpi/core/functions.h"

/* The remote group, as the local leader receives it and then broadcasts it to the local group. */
struct remote_members {
    struct {
        int error, size;
    } header;
    struct comm_member *members;
};

static int exchange_leader_members(const struct comm *local,
                                   const struct comm_member *local_members,
                                   struct message_address remote_address,
                                   struct remote_members *remote)
{
    TRY(check_rank(remote_address.peer, "remote_leader", remote_address.comm, MPI_ERR_RANK));
    struct group *group = group_create_local(local);
    bool overlap =
        group_find_rank(group, remote_address.comm->members[remote_address.peer].endpoint) !=
        MPI_UNDEFINED;
    object_release(&group->object);
    if (overlap)
        return fail(MPI_ERR_RANK, "remote_leader is %d, which is a member of the local group",
                    remote_address.peer);
    TRY(exchange_setup_messages(remote_address, &local->size, sizeof(int), &remote->header.size,
                                sizeof(int)));
    remote->members = allocate(remote->header.size, sizeof *local_members);
    return exchange_setup_messages(remote_address, local_members,
                                   local->size * (int64_t)sizeof *local_members, remote->members,
                                   remote->header.size * (int64_t)sizeof *local_members);
}

static int broadcast_remote_members(struct comm *local, int leader,
                                    const struct comm_member *local_members,
                                    struct message_address remote_address,
                                    struct remote_members *remote)
{
    bool is_leader = local->rank == leader;
    if (is_leader)
        remote->header.error =
            exchange_leader_members(local, local_members, remote_address, remote);
    TRY(coll_bcast(&remote->header, sizeof remote->header, leader, local, BLOCKING));
    int error = remote->header.error;
    if (error != MPI_SUCCESS)
        return is_leader ? error
                         : fail(error,
                                "local_leader is %d, and that rank failed to contact remote_leader",
                                leader);
    if (!is_leader)
        remote->members = allocate(remote->header.size, sizeof *local_members);
    return coll_bcast(remote->members, remote->header.size * (int64_t)sizeof *local_members, leader,
                      local, BLOCKING);
}

/* Takes ownership of `local`. `remote_address` is significant only on the local leader. */
static int create_intercomm(struct comm *local, int leader, struct message_address remote_address,
                            const struct info *info, struct comm **result)
{
    struct comm *comm = comm_reserve_child(local);
    comm_set_local(comm, local);
    struct comm_member *local_members = allocate(local->size, sizeof *local_members);
    struct remote_members remote = {};
    int error = coll_allgather(&comm->self, local_members, sizeof *local_members, local, BLOCKING);
    if (error == MPI_SUCCESS)
        error = broadcast_remote_members(local, leader, local_members, remote_address, &remote);
    free(local_members);
    if (error == MPI_SUCCESS)
        comm_populate_inter(comm, remote.header.size, remote.members);
    else
        free(remote.members);
    return comm_finish_construction(comm, error, info, result);
}

int mpi_intercomm_create(struct comm *local_comm, int local_leader, struct comm *peer_comm,
                         int remote_leader, int tag, struct comm **newintercomm)
{
    TRY(comm_check_intra(local_comm, "local_comm"));
    TRY(check_rank(local_leader, "local_leader", local_comm, MPI_ERR_RANK));
    struct comm *local;
    TRY(comm_duplicate(local_comm, &local));
    return create_intercomm(
        local, local_leader,
        (struct message_address){peer_comm, CONTEXT_LEADERS, remote_leader, tag}, nullptr,
        newintercomm);
}

static int check_leader(const struct group *group, int leader, const char *name)
{
    return require(leader >= 0 && leader < group->size, MPI_ERR_RANK,
                   "%s is %d, but its group has %d ranks", name, leader, group->size);
}

int mpi_intercomm_create_from_groups(struct group *local_group, int local_leader,
                                     struct group *remote_group, int remote_leader,
                                     const char *stringtag, struct info *info,
                                     struct errhandler *errhandler, struct comm **newintercomm)
{
    struct message_address remote_address = {.comm = &comm_world,
                                             .context_offset = CONTEXT_LEADERS};
    TRY(hash_stringtag(stringtag, &remote_address.tag));
    if (local_group->size == 0 || (remote_group && remote_group->size == 0))
        return MPI_SUCCESS;
    if (local_group->rank == MPI_UNDEFINED)
        return fail(MPI_ERR_GROUP, "local_group has %d ranks, but the caller is not one of them",
                    local_group->size);
    TRY(check_leader(local_group, local_leader, "local_leader"));
    if (local_group->rank == local_leader) {
        TRY(require(remote_group, MPI_ERR_GROUP, "remote_group is MPI_GROUP_NULL on the leader"));
        TRY(check_leader(remote_group, remote_leader, "remote_leader"));
        TRY(check_process_group(remote_group, "remote_group"));
        remote_address.peer = remote_group->ids[remote_leader];
    }
    TRY(check_process_group(local_group, "local_group"));
    struct comm *local;
    TRY(create_comm_from_group(local_group, remote_address.tag, errhandler, nullptr, &local));
    return create_intercomm(local, local_leader, remote_address, info, newintercomm);
}
