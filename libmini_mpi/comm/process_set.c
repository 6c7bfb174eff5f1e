#include "libmini_mpi/comm/process_set.h"

#include <strings.h>

#include "libmini_mpi/progress/communicator.h"

struct process_set process_set_get(int index)
{
    return index == 0 ? (struct process_set){"mpi://WORLD", 0, comm_world.size}
                      : (struct process_set){"mpi://SELF", comm_world.rank, 1};
}

bool process_set_find(const char *name, struct process_set *set)
{
    for (int i = 0; i < PROCESS_SET_COUNT; i++) {
        *set = process_set_get(i);
        if (strcasecmp(name, set->name) == 0)
            return true;
    }
    return false;
}
