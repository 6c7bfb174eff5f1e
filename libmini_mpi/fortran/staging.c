/* Copies array sections to and from the contiguous staging buffers that are passed to MPI. */
#include "libmini_mpi/fortran/staging.h"

#include <assert.h>
#include <search.h>
#include <string.h>

struct staged_buffer {
    struct section section;
    char *data;
    /*
     * For an output: `data` as it was copied in. Only bytes that differ from `snapshot` are copied
     * out, because the program may modify bytes that the counts and datatypes do not cover.
     */
    char *snapshot;
};

enum { MAX_STAGED_BUFFERS = 2 }; /* a send buffer and a receive buffer */

struct staged_request {
    int request; /* first, so that a pointer to a handle serves as a search key */
    bool is_active;
    int buffer_count;
    struct staged_buffer buffers[MAX_STAGED_BUFFERS];
    /* Partition p lies within the packed offsets [start, end) + p * stride. */
    MPI_Aint partition_start, partition_end, partition_stride;
};

enum direction { COPY_IN, COPY_OUT };

static void copy_changed_bytes(char *array, const char *data, char *snapshot, MPI_Aint bytes)
{
    for (MPI_Aint i = 0; i < bytes; i++) {
        char value = data[i];
        if (value != snapshot[i])
            array[i] = snapshot[i] = value;
    }
}

/* Copies the packed offsets [start, end), clamped to the section's size. */
static void copy_staged_range(const struct staged_buffer *buffer, enum direction direction,
                              MPI_Aint start, MPI_Aint end)
{
    const struct section *section = &buffer->section;
    if (direction == COPY_OUT && !buffer->snapshot)
        return;
    start = start > 0 ? start : 0;
    end = end < section->total_bytes ? end : section->total_bytes;
    for (MPI_Aint offset = start, bytes; offset < end; offset += bytes) {
        char *run = section->address + mini_mpi_get_displacement(section, offset);
        bytes = section->run_bytes - offset % section->run_bytes;
        bytes = bytes < end - offset ? bytes : end - offset;
        if (direction == COPY_IN)
            memcpy(buffer->data + offset, run, bytes);
        else
            copy_changed_bytes(run, buffer->data + offset, buffer->snapshot + offset, bytes);
    }
    if (direction == COPY_IN && buffer->snapshot && start < end)
        memcpy(buffer->snapshot + start, buffer->data + start, end - start);
}

static void copy_staged_buffers(const struct staged_request *staged, enum direction direction)
{
    for (int i = 0; i < staged->buffer_count; i++)
        copy_staged_range(&staged->buffers[i], direction, 0, INTPTR_MAX);
}

struct staged_request *mini_mpi_create_staged_request(bool is_persistent)
{
    struct staged_request *staged = mini_mpi_allocate(1, sizeof *staged);
    staged->is_active = !is_persistent;
    return staged;
}

static void free_staged_request(struct staged_request *staged)
{
    for (int i = 0; i < staged->buffer_count; i++) {
        free(staged->buffers[i].data);
        free(staged->buffers[i].snapshot);
    }
    free(staged);
}

int mini_mpi_stage_buffer(struct staged_request *staged, const struct descriptor *array,
                          const char *name, bool is_output, void **address)
{
    assert(staged->buffer_count < MAX_STAGED_BUFFERS);
    struct staged_buffer *buffer = &staged->buffers[staged->buffer_count];
    *address = array->address;
    int error = mini_mpi_read_section(array, name, &buffer->section);
    if (error || is_contiguous(array) || buffer->section.total_bytes == 0)
        return error;
    staged->buffer_count++;
    *address = buffer->data = mini_mpi_allocate(buffer->section.total_bytes, 1);
    if (is_output)
        buffer->snapshot = mini_mpi_allocate(buffer->section.total_bytes, 1);
    if (staged->is_active)
        copy_staged_range(buffer, COPY_IN, 0, INTPTR_MAX);
    return MPI_SUCCESS;
}

void mini_mpi_set_partition_layout(struct staged_request *staged, MPI_Count count, int datatype)
{
    MPI_Aint lower_bound, extent, true_lower_bound, true_extent;
    PMPI_Type_get_extent(PMPI_Type_fromint(datatype), &lower_bound, &extent);
    PMPI_Type_get_true_extent(PMPI_Type_fromint(datatype), &true_lower_bound, &true_extent);
    MPI_Aint last_element = (count - 1) * extent;
    staged->partition_start = true_lower_bound + (extent < 0 ? last_element : 0);
    staged->partition_end = true_lower_bound + true_extent + (extent > 0 ? last_element : 0);
    staged->partition_stride = count * extent;
}

static int compare_handles(const void *a, const void *b)
{
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

void mini_mpi_register_staged_request(struct staged_request *staged, const int *request, int error)
{
    if (error || staged->buffer_count == 0) {
        free_staged_request(staged);
        return;
    }
    staged->request = *request;
    lock_process_state();
    void **node = tsearch(staged, &mini_mpi_process->staged_requests, compare_handles);
    if (!node)
        mini_mpi_abort_out_of_memory();
    /* Another thread may have freed a request with this handle and not yet unregistered it. */
    *node = staged;
    mini_mpi_process->staged_request_count++;
    unlock_process_state();
}

static void unregister_staged_request(struct staged_request *staged)
{
    lock_process_state();
    void **node = tfind(staged, &mini_mpi_process->staged_requests, compare_handles);
    if (node && *node == staged)
        tdelete(staged, &mini_mpi_process->staged_requests, compare_handles);
    assert(mini_mpi_process->staged_request_count > 0);
    mini_mpi_process->staged_request_count--;
    unlock_process_state();
}

static struct staged_request *find_staged_request(int request)
{
    return mini_mpi_find_in_tree(&mini_mpi_process->staged_requests, &request, compare_handles);
}

void mini_mpi_start_staged_requests(int count, const int *requests)
{
    for (int i = 0; i < count; i++) {
        struct staged_request *staged = find_staged_request(requests[i]);
        if (staged && !staged->is_active) {
            staged->is_active = true;
            copy_staged_buffers(staged, COPY_IN);
        }
    }
}

struct staged_request **mini_mpi_find_staged_requests(int count, const int *requests)
{
    struct staged_request **staged = mini_mpi_allocate(count, sizeof *staged);
    for (int i = 0; i < count; i++)
        staged[i] = find_staged_request(requests[i]);
    return staged;
}

void mini_mpi_finish_staged_requests(struct staged_request **staged, int count, const int *requests)
{
    for (int i = 0; i < count; i++) {
        if (!staged[i])
            continue;
        MPI_Request request = PMPI_Request_fromint(requests[i]);
        int is_complete = 0;
        /* `is_complete` is true for a null request, and for an inactive persistent request. */
        if (staged[i]->is_active)
            PMPI_Request_get_status(request, &is_complete, MPI_STATUS_IGNORE);
        if (is_complete) {
            copy_staged_buffers(staged[i], COPY_OUT);
            staged[i]->is_active = false;
        }
        if (request == MPI_REQUEST_NULL) {
            unregister_staged_request(staged[i]);
            free_staged_request(staged[i]);
        }
    }
    free(staged);
}

static void copy_partitions(int request, enum direction direction, int first, int last)
{
    const struct staged_request *staged = find_staged_request(request);
    /* MPI_Pready on a receive is an error, and must not overwrite the received data. */
    if (!staged || !staged->is_active || (direction == COPY_IN && staged->buffers[0].snapshot))
        return;
    MPI_Aint stride = staged->partition_stride;
    copy_staged_range(&staged->buffers[0], direction,
                      staged->partition_start + stride * (stride < 0 ? last : first),
                      staged->partition_end + stride * (stride < 0 ? first : last));
}

void mini_mpi_copy_partitions_in(int request, int first, int last)
{
    copy_partitions(request, COPY_IN, first, last);
}

void mini_mpi_copy_partition_out(int request, int partition)
{
    copy_partitions(request, COPY_OUT, partition, partition);
}
