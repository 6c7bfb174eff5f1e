/* The steps of a file transfer: packing and unpacking the bounce buffer, and list I/O. */
#include "libmini_mpi/io/transfer.h"

#include <stdlib.h>

#include "libmini_mpi/io/sieve.h"
#include "libmini_mpi/pack/external32.h"

enum {
    FILE_BOUNCE_BYTES = 1 << 20,
    MIN_UNPACKED_RUN_BYTES = 1024, /* packing shorter runs is faster than the kernel's copy */
    MAX_EXTENT_BYTES = 1 << 30,
    MAX_LIST_EXTENTS = 64,
    MAX_LIST_SPANS = 512,
    MIN_URING_EXTENTS = 8,
};

struct extent_list {
    struct file_extent extents[MAX_LIST_EXTENTS];
    struct iovec spans[MAX_LIST_SPANS];
};

/* Converts the complete values in `bytes` of the bounce buffer. Returns their size in the file. */
static int64_t convert_bounce_buffer(struct file_transfer *transfer, int64_t bytes)
{
    int error = external32_convert_partial(&transfer->buffer, &transfer->data.position,
                                           transfer->bounce_buffer, &bytes, transfer->writing);
    if (error)
        transfer->error = error;
    return error ? 0 : bytes;
}

static void fill_bounce_buffer(struct file_transfer *transfer)
{
    int64_t bytes = min(FILE_BOUNCE_BYTES, cursor_get_remaining(&transfer->file_cursor));
    if (transfer->writing && transfer->file->view.is_external32)
        bytes = convert_bounce_buffer(transfer, bytes);
    else if (transfer->writing)
        cursor_pack(&transfer->data, transfer->bounce_buffer, bytes);
    transfer->memory = cursor_make_contiguous(transfer->bounce_buffer, bytes);
}

static void unpack_bounce_buffer(struct file_transfer *transfer)
{
    int64_t bytes = transfer->memory.position;
    /* A value that is split by the end of the bounce buffer is read again. */
    if (transfer->file->view.is_external32)
        transfer->file_cursor.position -= bytes - convert_bounce_buffer(transfer, bytes);
    else
        cursor_unpack(&transfer->data, transfer->bounce_buffer, bytes);
}

void file_transfer_begin(struct file_transfer *transfer, struct file *file, bool writing,
                         const struct buffer *buffer, struct cursor file_cursor,
                         enum uring_policy uring_policy)
{
    *transfer = (struct file_transfer){
        .file = file,
        .writing = writing,
        .uring_policy = uring_policy,
        .done = cursor_get_remaining(&file_cursor) == 0,
        .buffer = *buffer,
        .data = cursor_make(buffer),
        .file_cursor = file_cursor,
        .memory = cursor_make(buffer),
    };
    if (transfer->done)
        return;
    if (file->view.is_external32 ||
        datatype_get_mean_run_bytes(buffer->type) < MIN_UNPACKED_RUN_BYTES) {
        transfer->bounce_buffer =
            reallocate(nullptr, min(FILE_BOUNCE_BYTES, cursor_get_remaining(&file_cursor)), 1);
        fill_bounce_buffer(transfer);
    }
}

/* Returns the next run of the file, truncated to what `capacity` memory spans cover. */
static struct file_extent make_next_extent(struct file_transfer *transfer, struct iovec *spans,
                                           int capacity)
{
    struct cursor *memory = &transfer->memory;
    struct iovec run;
    struct file_extent extent = {.position = memory->position, .memory = spans};
    /* Split a long blocking write, so that write-back overlaps the remaining extents. */
    int64_t limit = transfer->writing && transfer->uring_policy != URING_ALWAYS ? WRITEBACK_BYTES
                                                                                : MAX_EXTENT_BYTES;
    cursor_fill_iovecs(&transfer->file_cursor, min(cursor_get_remaining(memory), limit), &run, 1);
    extent.offset = (intptr_t)run.iov_base;
    extent.span_count = cursor_fill_iovecs(memory, run.iov_len, spans, capacity);
    extent.total_bytes = extent.bytes = memory->position - extent.position;
    transfer->file_cursor.position -= run.iov_len - extent.bytes;
    return extent;
}

static void start_extent_list(struct file_transfer *transfer)
{
    struct iovec *spans = &transfer->single_span;
    int span_capacity = 1, max_extents = 1;
    transfer->extents = &transfer->single_extent;
    if (transfer->file_cursor.type || transfer->memory.type) {
        if (!transfer->list)
            transfer->list = reallocate(nullptr, 1, sizeof *transfer->list);
        transfer->extents = transfer->list->extents;
        spans = transfer->list->spans;
        span_capacity = MAX_LIST_SPANS;
        max_extents = MAX_LIST_EXTENTS;
    }
    while (transfer->extent_count < max_extents && span_capacity > 0 &&
           cursor_get_remaining(&transfer->memory) > 0) {
        struct file_extent extent = make_next_extent(transfer, spans, span_capacity);
        transfer->extents[transfer->extent_count++] = extent;
        spans += extent.span_count;
        span_capacity -= extent.span_count;
    }
    if (transfer->uring_policy == URING_ALWAYS || (transfer->uring_policy == URING_FOR_LONG_LISTS &&
                                                   transfer->extent_count >= MIN_URING_EXTENTS))
        uring_start_extents(transfer->file->fd, transfer->writing, transfer->extents,
                            transfer->extent_count, &transfer->in_flight_count);
}

void file_transfer_finish_extent(struct file_transfer *transfer, struct file_extent *extent)
{
    int error = file_extent_finish(transfer->file->fd, transfer->writing, extent);
    int64_t transferred_bytes = extent->total_bytes - extent->bytes;
    if (transfer->writing && transferred_bytes > 0)
        durability_record_write(transfer->file, extent->offset - transferred_bytes, extent->offset,
                                transferred_bytes);
    if (error)
        transfer->error =
            file_report_error(error, transfer->writing ? "write" : "read", transfer->file->path);
}

static void finish_extent_list(struct file_transfer *transfer)
{
    for (int i = 0; i < transfer->extent_count; i++) {
        struct file_extent *extent = &transfer->extents[i];
        file_transfer_finish_extent(transfer, extent);
        if (extent->bytes > 0) {
            transfer->at_eof = true;
            transfer->file_cursor.position -= transfer->memory.position - extent->position;
            transfer->memory.position = extent->position;
            break;
        }
    }
    transfer->extent_count = 0;
}

static void finish_memory_cursor(struct file_transfer *transfer)
{
    if (!transfer->bounce_buffer)
        transfer->data = transfer->memory;
    else if (!transfer->writing)
        unpack_bounce_buffer(transfer);
    if (transfer->bounce_buffer && !transfer->at_eof && !transfer->error &&
        cursor_get_remaining(&transfer->file_cursor) > 0) {
        fill_bounce_buffer(transfer);
        if (!transfer->error)
            return;
    }
    free(transfer->bounce_buffer);
    free(transfer->list);
    transfer->done = true;
}

void file_transfer_advance(struct file_transfer *transfer)
{
    assert(!transfer->done && transfer->in_flight_count == 0);
    file_require_descriptor(transfer->file);
    if (transfer->extent_count == 0 &&
        (!transfer->file_cursor.type ||
         (!file_transfer_try_mmap(transfer) && !file_transfer_try_sieve(transfer))))
        start_extent_list(transfer);
    if (transfer->in_flight_count)
        return;
    finish_extent_list(transfer);
    if (transfer->at_eof || cursor_get_remaining(&transfer->memory) == 0)
        finish_memory_cursor(transfer);
}
