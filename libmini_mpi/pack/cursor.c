/* Cursors over noncontiguous buffers. Each call seeks from the root of the layout. */
#include "libmini_mpi/pack/cursor.h"

#include "libmini_mpi/layout/pack_kernels.h"

static intptr_t get_layout_origin(const struct cursor *cursor)
{
    return (intptr_t)cursor->base + cursor->type->layout_offset;
}

static ALWAYS_INLINE void copy_cursor_bytes(struct cursor *cursor, char *packed, int64_t bytes,
                                            enum pack_direction direction)
{
    assert(cursor->type->committed && !cursor->type->is_contiguous);
    /* The last steps of a collective copy nothing at an offset past a short block's end. */
    assert(cursor->position >= 0 && bytes >= 0 && bytes <= max(cursor_get_remaining(cursor), 0));
    const struct datatype *type = cursor->type;
    const struct layout *array = type->layout;
    intptr_t origin = get_layout_origin(cursor);
    int64_t position = cursor->position;
    if (bytes == 0)
        return;
    cursor->position += bytes;
    /* Short messages, which are whole elements from position 0, need no seek. */
    if (position == 0 && bytes == type->size && type->element_layout)
        layout_copy_all(type->element_layout, origin, packed, direction);
    else if (position == 0 && array->item_size && bytes % array->item_size == 0)
        array->kernels[direction](array, origin, packed, 0, bytes / array->item_size);
    else
        layout_copy_range(array, origin, packed, position, bytes, direction);
}

void cursor_gather(struct cursor *from, void *to, int64_t bytes)
{
    if (likely(from->type)) {
        copy_cursor_bytes(from, to, bytes, PACK);
        return;
    }
    char *next = cursor_get_address(from);
    from->position += bytes;
    copy_bytes(to, next, bytes);
}

void cursor_scatter(struct cursor *to, const void *from, int64_t bytes)
{
    if (likely(to->type)) {
        copy_cursor_bytes(to, (char *)from, bytes, UNPACK);
        return;
    }
    char *next = cursor_get_address(to);
    to->position += bytes;
    copy_bytes(next, from, bytes);
}

int64_t datatype_get_mean_run_bytes(const struct datatype *type)
{
    return type->is_contiguous ? INT64_MAX : type->layout->size / type->layout->run_count;
}

/* Copies each byte once, by one gather or scatter per run of the cursor with longer runs. */
static void copy_by_iovecs(struct cursor *to, struct cursor *from, int64_t bytes)
{
    bool by_target =
        datatype_get_mean_run_bytes(to->type) > datatype_get_mean_run_bytes(from->type);
    while (bytes > 0) {
        struct iovec iovecs[32];
        int count = cursor_fill_iovecs(by_target ? to : from, bytes, iovecs, LENGTH(iovecs));
        for (int i = 0; i < count; i++) {
            if (by_target)
                cursor_gather(from, iovecs[i].iov_base, iovecs[i].iov_len);
            else
                cursor_scatter(to, iovecs[i].iov_base, iovecs[i].iov_len);
            bytes -= iovecs[i].iov_len;
        }
    }
}

static void copy_through_bounce_buffer(struct cursor *to, struct cursor *from, int64_t bytes)
{
    alignas(CACHE_LINE) char bounce_buffer[8 * KIB];
    for (; bytes > 0; bytes -= (int64_t)sizeof bounce_buffer) {
        cursor_gather(from, bounce_buffer, min(bytes, sizeof bounce_buffer));
        cursor_scatter(to, bounce_buffer, min(bytes, sizeof bounce_buffer));
    }
}

void cursor_copy(struct cursor *to, struct cursor *from, int64_t bytes)
{
    assert(bytes >= 0 && bytes <= cursor_get_remaining(to) && bytes <= cursor_get_remaining(from));
    enum { MIN_DIRECT_RUN_BYTES = 512 };
    if (!to->type) {
        cursor_pack(from, cursor_get_address(to), bytes);
        to->position += bytes;
    } else if (!from->type) {
        cursor_scatter(to, cursor_get_address(from), bytes);
        from->position += bytes;
    } else if (bytes >= MIN_DIRECT_RUN_BYTES &&
               max(datatype_get_mean_run_bytes(to->type),
                   datatype_get_mean_run_bytes(from->type)) >= MIN_DIRECT_RUN_BYTES) {
        copy_by_iovecs(to, from, bytes);
    } else {
        copy_through_bounce_buffer(to, from, bytes);
    }
}

void cursor_walk(struct cursor *cursor, int64_t bytes, append_segment_fn *append, void *list)
{
    if (cursor->type)
        cursor->position += layout_walk(cursor->type->layout, get_layout_origin(cursor),
                                        cursor->position, bytes, append, list);
    else if (bytes > 0)
        cursor->position += append(
            list, (struct strided_segment){(intptr_t)cursor_get_address(cursor), bytes, 0, 1});
}

int cursor_fill_iovecs(struct cursor *cursor, int64_t bytes, struct iovec *iovecs, int capacity)
{
    struct iovec_list list = {iovecs, 0, capacity};
    cursor_walk(cursor, bytes, append_iovecs, &list);
    return list.count;
}
