#include "libmini_mpi/io/sieve.h"

#include <stdlib.h>

#include "libmini_mpi/io/transfer.h"

enum { MAX_SIEVE_RUNS = 512 };

static struct file_range make_file_range(struct iovec run)
{
    return (struct file_range){(intptr_t)run.iov_base,
                               (intptr_t)run.iov_base + (int64_t)run.iov_len};
}

/*
 * Returns how many of the leading `runs` to read as one range, and sets `covering` to that range.
 */
static int coalesce_sieve_runs(const struct iovec *runs, int count, struct file_range *covering)
{
    *covering = make_file_range(runs[0]);
    for (int i = 1; i < count; i++) {
        struct file_range run = make_file_range(runs[i]);
        if (run.start < covering->start ||
            run.start - covering->end > SYSCALL_COST_IN_COPIED_BYTES ||
            run.end - covering->start > MAX_SIEVE_BYTES)
            return i;
        covering->end = max(covering->end, run.end);
    }
    return count;
}

bool file_transfer_try_sieve(struct file_transfer *transfer)
{
    if (transfer->writing || transfer->file->view.mean_run_bytes > SYSCALL_COST_IN_COPIED_BYTES)
        return false;
    struct iovec runs[MAX_SIEVE_RUNS];
    struct cursor lookahead = transfer->file_cursor;
    struct file_range covering;
    int count = cursor_fill_iovecs(&lookahead, cursor_get_remaining(&transfer->memory), runs,
                                   MAX_SIEVE_RUNS);
    count = coalesce_sieve_runs(runs, count, &covering);
    if (count < 2)
        return false;

    char *sieve_buffer = reallocate(nullptr, get_range_bytes(covering), 1);
    struct file_extent extent = {.offset = covering.start,
                                 .bytes = get_range_bytes(covering),
                                 .memory = &(struct iovec){sieve_buffer, get_range_bytes(covering)},
                                 .span_count = 1};
    file_transfer_finish_extent(transfer, &extent);
    for (int i = 0; i < count && !transfer->at_eof; i++) {
        struct file_range run = make_file_range(runs[i]);
        int64_t bytes = max(0, min(run.end, extent.offset) - run.start);
        cursor_unpack(&transfer->memory, sieve_buffer + (run.start - covering.start), bytes);
        transfer->file_cursor.position += bytes;
        transfer->at_eof = bytes < get_range_bytes(run);
    }
    free(sieve_buffer);
    return true;
}
