/* MPI_Intercomm_merge. */
#include <stdlib.h>

#include "libmini_mpi/comm/constructor.h"
#include "libmini_mpi/core/functions.h"

struct merge_entry {
    struct comm_member member;
    int64_t high;
};

/* Each group's `high` is that of its rank 0. If both are equal, the lower endpoint id is first. */
static bool is_local_group_first(const struct merge_entry *local_leader,
                                 const struct merge_entry *remote_leader)
{
    if (local_leader->high != remote_leader->high)
        return !local_leader->high;
    return local_leader->member.endpoint < remote_leader->member.endpoint;
}

int mpi_intercomm_merge(struct comm *intercomm, int high, struct comm **newintracomm)
{
    TRY(comm_check_inter(intercomm, "intercomm"));
    int size = intercomm->size + intercomm->peer_count;
    struct comm *comm = comm_reserve_child(intercomm);
    struct merge_entry local_entry = {comm->self, high != 0};
    struct merge_entry *entries = allocate(size, sizeof *entries),
                       *remote = entries + intercomm->size;
    int error =
        coll_allgather(&local_entry, entries, sizeof local_entry, intercomm->local, BLOCKING);
    if (error == MPI_SUCCESS)
        error = coll_allgather(&local_entry, remote, sizeof local_entry, intercomm, BLOCKING);
    if (error == MPI_SUCCESS) {
        int shift = is_local_group_first(entries, remote) ? 0 : intercomm->peer_count;
        struct comm_member *members = allocate(size, sizeof *members);
        for (int i = 0; i < size; i++)
            members[(i + shift) % size] = entries[i].member;
        comm_populate(comm, intercomm->rank + shift, size, members);
    }
    free(entries);
    return comm_finish_construction(comm, error, nullptr, newintracomm);
}
