/* Flushing written data to the device: early write-back, MPI_File_sync and the sync on close. */
#pragma once

#include "shm/base/base.h"

struct file;
struct info;

struct durability {
    bool sync_on_close;
    _Atomic bool modified; /* by this rank, since the last sync */

    /* `pending_bytes` have been written within [start, end) and await write-back. */
    _Atomic bool
        is_locked; /* guards the fields below; a thread that finds it set skips its update */
    int64_t start, end, pending_bytes;
};

/* Write-back starts once this many bytes are pending. */
enum { WRITEBACK_BYTES = 8 << 20 };

/* `hints` may be null. */
int durability_apply_hints(struct file *file, const struct info *hints);
void durability_report_hints(const struct file *file, struct info *info);

/* Records that `bytes` have been written within the file offsets [start, end). */
void durability_record_write(struct file *file, int64_t start, int64_t end, int64_t bytes);

/* Does not wait for the data to be written, but may block while the device's queue is full. */
void durability_start_writeback(struct file *file);

/*
 * Collective. Completes all ranks' accesses, then syncs if a rank that wrote requires it. Returns
 * only this rank's error code.
 */
int durability_sync_on_close(struct file *file);
