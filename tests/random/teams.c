/* Communicator constructors. Every rank gets a communicator, so every rank joins every step. */
#include <string.h>

#include "tests/random/program.h"

/* Returns the members of `parent` that have `color`, ordered by key and then by rank. */
static struct team select_members(const struct team *parent, const int *colors, const int *keys,
                                  int color)
{
    struct team team = {};
    for (int key = 0; key < MAX_RANKS; key++)
        for (int rank = 0; rank < parent->size; rank++)
            if (colors[rank] == color && keys[rank] == key) {
                if (rank == parent->rank)
                    team.rank = team.size;
                team.members[team.size++] = parent->members[rank];
            }
    return team;
}

static MPI_Group create_team_group(const struct team *team)
{
    MPI_Group world, group;
    MPI_Comm_group(get_world_comm(), &world);
    MPI_Group_incl(world, team->size, team->members, &group);
    MPI_Group_free(&world);
    return group;
}

/* Splits `parent` into lower and upper ranks, and merges them through an intercommunicator. */
static MPI_Comm split_and_merge(const struct team *parent)
{
    int split_rank = 1 + draw_common_int(parent->size - 1), upper = parent->rank >= split_rank;
    MPI_Comm peer_comm, local_comm, intercomm, merged;
    MPI_Comm_dup(parent->comm, &peer_comm);
    MPI_Comm_split(parent->comm, upper, 0, &local_comm);
    MPI_Intercomm_create(local_comm, 0, peer_comm, upper ? 0 : split_rank, 0, &intercomm);
    int remote_size;
    MPI_Allreduce((int[]){1}, &remote_size, 1, MPI_INT, MPI_SUM, intercomm);
    check_condition(remote_size == (upper ? split_rank : parent->size - split_rank),
                    "remote_size differs from the size of the remote group");
    MPI_Intercomm_merge(intercomm, upper, &merged);
    MPI_Comm_free(&intercomm);
    MPI_Comm_free(&local_comm);
    MPI_Comm_free(&peer_comm);
    return merged;
}

/* Creates a communicator with the members of `team` in a new session, and checks its ranks. */
static void check_comm_from_session(const struct team *team)
{
    MPI_Session session;
    MPI_Group world, group;
    MPI_Comm comm;
    int members[MAX_RANKS];
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_incl(world, team->size, team->members, &group);
    MPI_Comm_create_from_group(group, "random", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allgather(&team->members[team->rank], 1, MPI_INT, members, 1, MPI_INT, comm);
    check_condition(memcmp(members, team->members, team->size * sizeof *members) == 0,
                    "the session communicator's ranks differ from team->members");
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    MPI_Session_finalize(&session);
}

struct team team_derive(const struct team *parent)
{
    int colors[MAX_RANKS] = {}, keys[MAX_RANKS] = {}, variant = draw_common_int(6),
        color_count = 1 + draw_common_int(2);
    for (int rank = 0; rank < parent->size && variant < 3; rank++) {
        colors[rank] = draw_common_int(color_count);
        keys[rank] = draw_common_int(parent->size);
    }
    struct team team = select_members(parent, colors, keys, colors[parent->rank]);
    MPI_Group group = create_team_group(&team), actual_group;
    if (variant == 0) {
        MPI_Comm_split(parent->comm, colors[parent->rank], keys[parent->rank], &team.comm);
    } else if (variant == 1) {
        MPI_Comm_create(parent->comm, group, &team.comm);
    } else if (variant == 2) {
        MPI_Comm_create_group(parent->comm, group, 0, &team.comm);
    } else if (variant == 3) {
        MPI_Request request;
        MPI_Comm_idup(parent->comm, &team.comm, &request);
        run_collective_step(parent);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (variant == 4 && parent->size > 1) {
        team.comm = split_and_merge(parent);
    } else {
        MPI_Comm_dup(parent->comm, &team.comm);
    }
    int comparison;
    MPI_Comm_group(team.comm, &actual_group);
    MPI_Group_compare(group, actual_group, &comparison);
    check_condition(comparison == MPI_IDENT,
                    "the new communicator's group differs from team.members");
    MPI_Group_free(&group);
    MPI_Group_free(&actual_group);
    if (draw_common_int(4) == 0 && get_world_comm() == MPI_COMM_WORLD)
        check_comm_from_session(&team);
    return team;
}
