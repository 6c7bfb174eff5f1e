/*
 * A layout maps a stream of packed bytes to addresses, like MPICH's dataloop: it is a tree whose
 * leaves are runs of contiguous bytes. Layouts are immutable once built, and may share subtrees.
 */
#pragma once

#include "shm/base/base.h"

/* `size` packed bytes, arranged by `layout` from `offset`; one run if `layout` is null. */
struct layout_item {
    int64_t offset, size;
    const struct layout *layout;
};

enum layout_kind {
    LAYOUT_STRIDED, /* equal items, `stride` apart */
    LAYOUT_INDEXED, /* equal items, at `short_offsets` */
    LAYOUT_LISTED,  /* unequal items, at `offsets` */
};

enum pack_direction { PACK, UNPACK };

/* A pack kernel copies items [first, first + count) of `layout` at `memory` to or from `packed`. */
#define PACK_FN_PARAMETERS                                                                         \
    const struct layout *layout, intptr_t memory, char *packed, int64_t first, int64_t count
typedef void pack_fn(PACK_FN_PARAMETERS);

struct layout {
    pack_fn *kernels[2]; /* indexed by direction */
    enum layout_kind kind;
    int64_t count, size;
    int64_t run_count; /* leaves that a traversal visits */

    int64_t item_size;
    const struct layout *item;
    int64_t stride;
    const int32_t *short_offsets;

    const int64_t *offsets;
    const int64_t *starts;             /* count + 1 positions in the packed bytes */
    const struct layout *const *items; /* null if all items are runs */

    /* Fast paths for many small items; null where they do not apply. */
    const struct layout *fields; /* `item` flattened to at most MAX_FIELDS runs */
    const struct vector_plan *vector_plan;
};

enum {
    MAX_FIELDS = 16,
    MIN_FAST_PATH_ITEMS = 8, /* fewer items do not repay the setup of a fast path */
};

/* The index of the item that contains packed byte `position`; layout->count at the end. */
static inline int64_t layout_find_item(const struct layout *layout, int64_t position)
{
    if (position == 0)
        return 0;
    if (layout->kind != LAYOUT_LISTED)
        return position / layout->item_size;
    if (position == layout->size)
        return layout->count;
    int64_t index = 0;
    for (int64_t remaining = layout->count; remaining > 1; remaining -= remaining / 2)
        index = layout->starts[index + remaining / 2] <= position ? index + remaining / 2 : index;
    return index;
}

static inline int64_t layout_get_item_start(const struct layout *layout, int64_t index)
{
    return layout->kind == LAYOUT_LISTED ? layout->starts[index] : index * layout->item_size;
}

static inline struct layout_item layout_get_item(const struct layout *layout, int64_t index)
{
    if (layout->kind == LAYOUT_STRIDED)
        return (struct layout_item){index * layout->stride, layout->item_size, layout->item};
    if (layout->kind == LAYOUT_INDEXED)
        return (struct layout_item){layout->short_offsets[index], layout->item_size, layout->item};
    return (struct layout_item){layout->offsets[index],
                                layout->starts[index + 1] - layout->starts[index],
                                layout->items ? layout->items[index] : nullptr};
}
