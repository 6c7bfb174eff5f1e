/* Associates state of --check with the library's objects, by address, so that they need no field
 * for it. */
#pragma once

#include <stddef.h>

/* A zeroed struct is an empty table. */
struct side_table {
    void *root; /* of a tsearch tree */
};

/*
 * Returns the value for `object`, which is `value_bytes` zeroed bytes on first use. A value
 * outlives its object, and is returned again for a later object at the same address.
 */
void *side_table_get_value(struct side_table *table, const void *object, size_t value_bytes);
