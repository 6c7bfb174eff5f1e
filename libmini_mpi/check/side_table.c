#include "libmini_mpi/check/side_table.h"

#include <search.h>

#include "shm/base/base.h"

struct side_table_entry {
    const void *object;
    max_align_t value[];
};

static int compare_entry_objects(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)((const struct side_table_entry *)a)->object,
              second = (uintptr_t)((const struct side_table_entry *)b)->object;
    return (first > second) - (first < second);
}

void *side_table_get_value(struct side_table *table, const void *object, size_t value_bytes)
{
    struct side_table_entry **found =
        tfind(&(struct side_table_entry){object}, &table->root, compare_entry_objects);
    if (found)
        return (*found)->value;
    struct side_table_entry *entry = allocate(1, sizeof *entry + value_bytes);
    entry->object = object;
    tsearch(entry, &table->root, compare_entry_objects);
    return entry->value;
}
