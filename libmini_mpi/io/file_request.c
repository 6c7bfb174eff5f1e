#include "libmini_mpi/io/file_request.h"

#include "libmini_mpi/io/transfer.h"
#include "libmini_mpi/progress/request.h"

struct file_request {
    struct request request;
    struct file_transfer transfer;
    int unreported_error;
};

static void complete_file_request(struct file_request *self)
{
    struct request *request = &self->request;
    struct file *file = container_of(request->owner, struct file, object);
    int error = self->transfer.error;
    assert(file->pending_request_count > 0);
    file->pending_request_count--;
    object_release(&self->transfer.buffer.type->object);
    status_set(&request->status, MPI_ANY_SOURCE, MPI_ANY_TAG, self->transfer.data.position);
    self->unreported_error = error;
    if (error)
        request_fail(request, error, "%s", get_error_message());
    else
        request_complete(request);
}

static int query_file_request(struct request *request, MPI_Status *status)
{
    container_of(request, struct file_request, request)->unreported_error = 0;
    return status->MPI_ERROR ? fail(status->MPI_ERROR, "%s", request->error_message) : MPI_SUCCESS;
}

/*
 * Moves an unreported error to the file: the program may free the request before or after it fails.
 */
static void release_file_request(struct request *request)
{
    int error = container_of(request, struct file_request, request)->unreported_error;
    if (error)
        container_of(request->owner, struct file, object)->unreported_error = error;
}

/*
 * An io_uring completion does not notify the doorbell. An endpoint polls once more after setting
 * DOORBELL_ASLEEP, so this replaces its sleep with a timed poll of the io_uring.
 */
static void poll_instead_of_sleeping(struct endpoint *endpoint)
{
    if (atomic_load(&endpoint->transport.mailbox->doorbell.word) & DOORBELL_ASLEEP) {
        uring_poll_completions();
        endpoint_wake(endpoint->transport.id);
    }
}

static bool advance_file_request(struct request *request)
{
    struct file_request *self = container_of(request, struct file_request, request);
    if (self->transfer.in_flight_count)
        uring_reap_completions(0);
    if (self->transfer.in_flight_count) {
        poll_instead_of_sleeping(request->object.endpoint);
        return false;
    }
    file_transfer_advance(&self->transfer);
    if (self->transfer.done)
        complete_file_request(self);
    return true;
}

/* The access is in progress, so cancellation has no effect, as the standard allows. */
static int cancel_file_request(struct request *)
{
    return MPI_SUCCESS;
}

static const struct request_class completed_file_request_class = {.cancel = cancel_file_request};
static const struct request_class file_request_class = {.advance = advance_file_request,
                                                        .cancel = cancel_file_request,
                                                        .query = query_file_request,
                                                        .release = release_file_request};

struct request *file_request_create_completed(struct file *file, int64_t bytes)
{
    struct request *request = request_create(&completed_file_request_class, sizeof *request,
                                             file->comm->object.endpoint, &file->object);
    status_set(&request->status, MPI_ANY_SOURCE, MPI_ANY_TAG, bytes);
    request_complete(request);
    return request;
}

struct request *file_request_start(struct file *file, bool writing, const struct buffer *buffer,
                                   struct cursor file_cursor)
{
    assert(!file->atomic && file->comm->object.endpoint == &main_endpoint);
    struct file_request *self =
        request_create(&file_request_class, sizeof *self, &main_endpoint, &file->object);
    object_retain(&buffer->type->object);
    file_transfer_begin(&self->transfer, file, writing, buffer, file_cursor, URING_ALWAYS);
    file->pending_request_count++;
    request_schedule(&self->request);
    advance_file_request(&self->request);
    return &self->request;
}

static bool is_file_drained(void *argument)
{
    return ((const struct file *)argument)->pending_request_count == 0;
}

int file_drain_requests(struct file *file)
{
    endpoint_wait(file->comm->object.endpoint, is_file_drained, file);
    int error = file->unreported_error;
    file->unreported_error = 0;
    return error ? fail(error, "an access to '%s' failed after its request was freed", file->path)
                 : MPI_SUCCESS;
}
