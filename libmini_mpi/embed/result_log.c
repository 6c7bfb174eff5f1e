/* The log is a sequence of records: a record_header, then `size` bytes. */
#include "libmini_mpi/embed/result_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

struct record_header {
    int kind, rank, size;
};

int result_log_create(void)
{
    int initial_fd = memfd_create("mini_mpi results", MFD_CLOEXEC);
    if (initial_fd < 0)
        return -1;
    /* Moves the descriptor above 2, in case a standard stream is closed. */
    int log_fd = fcntl(initial_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(initial_fd);
    if (log_fd >= 0) {
        fchmod(log_fd, 0600);
        fcntl(log_fd, F_SETFL, O_APPEND);
    }
    return log_fd;
}

bool result_log_append(int log_fd, enum record_kind kind, int rank, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct record_header header = {kind, rank, (int)min(size - done, MIB)};
        struct iovec parts[] = {{&header, sizeof header}, {(char *)bytes + done, header.size}};
        errno = EFBIG; /* reported for a short write */
        if (writev(log_fd, parts, LENGTH(parts)) != (ssize_t)sizeof header + header.size)
            return false;
        done += header.size;
    }
    return true;
}

/* Capacity is the power of two above the size, so that many small records take linear time. */
static char *reserve_buffer_space(struct mini_mpi_bytes *buffer, size_t extra_bytes)
{
    int log2_needed = ceil_log2(buffer->size + extra_bytes + 1);
    if (!buffer->bytes || log2_needed > ceil_log2(buffer->size + 1))
        buffer->bytes = reallocate(buffer->bytes, (size_t)1 << log2_needed, 1);
    return buffer->bytes + buffer->size;
}

static struct mini_mpi_bytes *find_record_buffer(const struct record_header *header,
                                                 struct mini_mpi_result *result)
{
    if (header->rank < 0 || header->rank >= result->ranks)
        return nullptr;
    struct mini_mpi_rank_result *rank = &result->by_rank[header->rank];
    return header->kind == RECORD_DATA     ? &rank->data
           : header->kind == RECORD_STDOUT ? &rank->output
                                           : &rank->errors;
}

void result_log_read(int log_fd, struct mini_mpi_result *result, struct mini_mpi_bytes *job_result)
{
    struct record_header header;
    for (off_t offset = 0; pread(log_fd, &header, sizeof header, offset) == sizeof header;) {
        struct mini_mpi_bytes *buffer =
            header.kind == RECORD_JOB_RESULT ? job_result : find_record_buffer(&header, result);
        if (header.size < 0 || header.size > MIB)
            return;
        offset += sizeof header;
        if (buffer) {
            buffer->size += max(
                pread(log_fd, reserve_buffer_space(buffer, header.size), header.size, offset), 0);
            buffer->bytes[buffer->size] = '\0';
        }
        offset += header.size;
    }
}
