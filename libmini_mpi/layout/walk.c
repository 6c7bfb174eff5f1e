#include "libmini_mpi/layout/walk.h"

#include "libmini_mpi/layout/layout.h"

int64_t layout_walk(const struct layout *layout, intptr_t memory, int64_t position, int64_t bytes,
                    append_segment_fn *append, void *list)
{
    int64_t index = layout_find_item(layout, position),
            skip = position - layout_get_item_start(layout, index);
    int64_t walked_bytes = 0;
    for (; walked_bytes < bytes; skip = 0) {
        struct layout_item item = layout_get_item(layout, index);
        int64_t run_bytes = min(item.size - skip, bytes - walked_bytes);
        struct strided_segment segment = {memory + item.offset + skip, run_bytes, 0, 1};
        if (layout->kind == LAYOUT_STRIDED && !item.layout && run_bytes == item.size) {
            segment.stride = layout->stride;
            segment.count = (bytes - walked_bytes) / item.size;
        }
        int64_t accepted_bytes = item.layout ? layout_walk(item.layout, memory + item.offset, skip,
                                                           run_bytes, append, list)
                                             : append(list, segment);
        walked_bytes += accepted_bytes;
        index += segment.count;
        if (accepted_bytes < run_bytes * segment.count)
            break;
    }
    return walked_bytes;
}

int64_t append_iovecs(void *iovec_list, struct strided_segment segment)
{
    struct iovec_list *list = iovec_list;
    for (int64_t i = 0; i < segment.count; i++) {
        intptr_t start = segment.start + i * segment.stride;
        struct iovec *next = &list->iovecs[list->count];
        if (list->count && (intptr_t)next[-1].iov_base + (int64_t)next[-1].iov_len == start)
            next[-1].iov_len += segment.length;
        else if (list->count < list->capacity)
            list->iovecs[list->count++] = (struct iovec){(void *)start, segment.length};
        else
            return i * segment.length;
    }
    return segment.count * segment.length;
}
