/* MPI_Comm_split, and MPI_Comm_create, which is a split with a color and key from its group. */
#include <stdlib.h>

#include "libmini_mpi/comm/constructor.h"
#include "libmini_mpi/comm/group.h"
#include "libmini_mpi/core/functions.h"

struct split_entry {
    struct comm_member member;
    int key;
    union {
        int color;
        int old_rank; /* replaces `color` in select_color_entries */
    };
};

enum { MAX_STACK_ENTRIES = 64 };

static int compare_split_entries(const void *first, const void *second)
{
    const struct split_entry *a = first, *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->old_rank - b->old_rank;
}

/* Moves the entries with `color` to the front, in new rank order, and returns their count. */
static int select_color_entries(struct split_entry *entries, int count, int color)
{
    int selected_count = 0;
    bool sorted = true;
    for (int rank = 0; rank < count; rank++) {
        if (entries[rank].color != color)
            continue;
        sorted &= selected_count == 0 || entries[selected_count - 1].key <= entries[rank].key;
        entries[selected_count] = entries[rank];
        entries[selected_count++].old_rank = rank;
    }
    if (!sorted)
        qsort(entries, selected_count, sizeof *entries, compare_split_entries);
    return selected_count;
}

/* Returns false, and leaves `comm` unpopulated, if `count` is 0. */
static bool populate_from_entries(struct comm *comm, const struct split_entry *entries, int count)
{
    if (count == 0)
        return false;
    struct comm_member *members = reallocate(nullptr, count, sizeof *members);
    int own_rank = 0;
    for (int rank = 0; rank < count; rank++) {
        members[rank] = entries[rank].member;
        if (members[rank].endpoint == comm->self.endpoint)
            own_rank = rank;
    }
    if (comm->local)
        comm_populate_inter(comm, count, members);
    else
        comm_populate(comm, own_rank, count, members);
    return true;
}

int comm_split(struct comm *parent, int color, int key, struct comm **result)
{
    struct comm *local = nullptr;
    if (parent->local)
        TRY(comm_split(parent->local, color, key, &local));
    struct comm *comm = color == MPI_UNDEFINED ? nullptr : comm_reserve_child(parent);
    if (local)
        comm_set_local(comm, local);
    struct split_entry local_entry = {
        .member = comm ? comm->self : parent->self, .key = key, .color = color};
    struct split_entry stack_entries[MAX_STACK_ENTRIES];
    struct split_entry *entries = parent->peer_count <= LENGTH(stack_entries)
                                      ? stack_entries
                                      : reallocate(nullptr, parent->peer_count, sizeof *entries);
    int error = coll_allgather(&local_entry, entries, sizeof local_entry, parent, BLOCKING);
    if (comm && (error != MPI_SUCCESS ||
                 !populate_from_entries(
                     comm, entries, select_color_entries(entries, parent->peer_count, color)))) {
        object_release(&comm->object);
        comm = nullptr;
    }
    if (entries != stack_entries)
        free(entries);
    *result = comm;
    return error;
}

int mpi_comm_split(struct comm *comm, int color, int key, struct comm **newcomm)
{
    if (color < 0 && color != MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "color is %d, but must be MPI_UNDEFINED or non-negative", color);
    return comm_split(comm, color, key, newcomm);
}

static int check_subgroup(const struct group *group, const struct comm *comm)
{
    struct group *comm_group = group_create_local(comm);
    int *ranks = allocate(group->size + 1, sizeof *ranks);
    int error = group_translate_all(group, comm_group, ranks);
    free(ranks);
    object_release(&comm_group->object);
    return error;
}

static int check_same_group(const struct group *group, const struct comm *child)
{
    struct group *actual = group_create_local(child);
    bool same = group_compare(group, actual) == MPI_IDENT;
    object_release(&actual->object);
    return require(same, MPI_ERR_GROUP,
                   "group has %d ranks, but they did not all pass the same group", group->size);
}

int mpi_comm_create(struct comm *comm, struct group *group, struct comm **newcomm)
{
    /* A rank with an invalid group still splits, so that the other ranks do not hang. */
    int error = group_check_endpoint(group, "group", comm->object.endpoint);
    if (error == MPI_SUCCESS)
        error = check_subgroup(group, comm);
    bool is_member = error == MPI_SUCCESS && group->rank != MPI_UNDEFINED;
    /* Ranks of an intracommunicator may pass disjoint groups; ids[0] identifies each group. */
    int color = !is_member ? MPI_UNDEFINED : comm->local ? 0 : group->ids[0];
    TRY(comm_split(comm, color, group->rank, newcomm));
    if (*newcomm)
        error = check_same_group(group, *newcomm);
    return comm_finish_construction(*newcomm, error, nullptr, newcomm);
}
