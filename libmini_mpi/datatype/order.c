/* Determines whether the displacements of a type map increase, without enumerating the type map. */
#include "libmini_mpi/datatype/contents.h"

static enum type_map_order get_worse_order(enum type_map_order a, enum type_map_order b)
{
    if (a > b)
        return a;
    return b;
}

static enum type_map_order classify_step(int64_t step, int64_t previous_length)
{
    return step < 0                 ? ORDER_DESCENDING
           : step < previous_length ? ORDER_OVERLAPPING
                                    : ORDER_ASCENDING;
}

enum type_map_order datatype_get_order(const struct datatype *type)
{
    if (datatype_is_scalar(type) || type->size == 0)
        return ORDER_ASCENDING;
    if (type->contents->order != ORDER_UNKNOWN)
        return type->contents->order;
    const struct block_list *blocks = &type->contents->blocks;
    /* With a constant stride, the first two blocks determine the order. */
    int64_t count = blocks->displacements ? blocks->count : min(blocks->count, 2);
    enum type_map_order order = ORDER_ASCENDING;
    struct type_block last = {};
    for (int64_t i = 0; i < count; i++) {
        struct type_block block = block_list_get(blocks, i);
        if (block.length == 0 || block.type->size == 0)
            continue;
        order = get_worse_order(order, datatype_get_order(block.type));
        if (block.length > 1)
            order =
                get_worse_order(order, classify_step(block.type->extent, block.type->true_extent));
        if (last.type) {
            int64_t last_start = last.displacement + last.type->true_lb;
            int64_t last_end = last.displacement + datatype_get_data_end(last.type, last.length);
            order = get_worse_order(
                order, classify_step(block.displacement + block.type->true_lb - last_start,
                                     last_end - last_start));
        }
        last = block;
    }
    type->contents->order = order;
    return order;
}

bool datatype_is_ascending(const struct datatype *type, int64_t count)
{
    return (count <= 1 || type->extent >= type->true_extent) &&
           datatype_get_order(type) == ORDER_ASCENDING;
}
