#include "libmini_mpi/comm/hints.h"

#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/core/info.h"
#include "libmini_mpi/core/memory_kinds.h"

/* Key i corresponds to bit i of comm->assertions. */
static const char *const assertion_keys[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

void comm_apply_hints(struct comm *comm, const struct info *info)
{
    for (int i = 0; info && i < LENGTH(assertion_keys); i++) {
        if (info_is_true(info, assertion_keys[i]))
            comm->assertions |= 1U << i;
        else if (info_get(info, assertion_keys[i]))
            comm->assertions &= ~(1U << i);
    }
    if (info)
        memory_kinds_update_assertion(&comm->asserted_memory_kinds, info);
}

int mpi_comm_set_info(struct comm *comm, struct info *info)
{
    comm_apply_hints(comm, info);
    return MPI_SUCCESS;
}

int mpi_comm_get_info(struct comm *comm, struct info **info_used)
{
    *info_used = info_create();
    for (int i = 0; i < LENGTH(assertion_keys); i++)
        info_set(*info_used, assertion_keys[i], comm->assertions >> i & 1 ? "true" : "false");
    memory_kinds_report(*info_used, comm->session, comm->asserted_memory_kinds);
    return MPI_SUCCESS;
}
