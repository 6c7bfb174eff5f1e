/* The collectives under --check: what each rank sends to and receives from each peer. */
#include "colls/schedule/catalogue.h"
#include "libmini_mpi/check/buffer_tracker.h"
#include "libmini_mpi/check/collective_check.h"
#include "libmini_mpi/check/message_metadata.h"
#include "libmini_mpi/core/functions.h"
#include "libmini_mpi/topo/topology.h"

static ALWAYS_INLINE struct buffer_argument
make_regular_argument(const char *name, const struct buffer *buffer, int block_count)
{
    return (struct buffer_argument){.name = name,
                                    .block_count =
                                        buffer->address == MPI_IN_PLACE ? 0 : block_count,
                                    .first = {buffer->address, buffer->count, buffer->type}};
}

static struct buffer_argument
make_irregular_argument(const char *name, const struct irregular_buffer *irregular, int block_count)
{
    return (struct buffer_argument){.name = name,
                                    .block_count =
                                        irregular->address == MPI_IN_PLACE ? 0 : block_count,
                                    .irregular = irregular};
}

static void track_argument(struct buffer_tracker *tracker, const struct buffer_argument *argument,
                           enum buffer_use use)
{
    for (int i = 0; i < (argument->irregular ? argument->block_count : argument->block_count > 0);
         i++) {
        struct buffer block = get_argument_block(argument, i);
        block.count *= argument->irregular ? 1 : argument->block_count;
        tracker_add_buffer(tracker, argument->name, &block, use);
    }
}

static void track_neighbor_blocks(struct buffer_tracker *tracker,
                                  const struct buffer_argument *argument,
                                  const struct neighbors *neighbors, enum buffer_use use)
{
    /* Nothing is read or written for MPI_PROC_NULL. */
    for (int i = 0; i < neighbors->count; i++) {
        struct buffer block = get_argument_block(argument, i);
        if (!argument->irregular && argument->block_count > 1)
            block.address =
                (void *)((intptr_t)block.address + i * block.count * block.type->extent);
        if (neighbors->ranks[i] != MPI_PROC_NULL)
            tracker_add_buffer(tracker, argument->name, &block, use);
    }
}

/* Tracks `input` and `output`, the buffers that the call accesses, and verifies `arguments`. */
static struct buffer_tracker *begin_checked_collective(const struct collective_arguments *arguments,
                                                       const struct buffer_argument *input,
                                                       const struct buffer_argument *output,
                                                       struct coll_form form)
{
    struct buffer_tracker *tracker = tracker_create();
    if (!arguments->is_neighborhood) {
        track_argument(tracker, input, BUFFER_READ);
        track_argument(tracker, output, BUFFER_WRITTEN);
    } else if (arguments->comm->topology) {
        track_neighbor_blocks(tracker, input, &arguments->comm->topology->destinations,
                              BUFFER_READ);
        track_neighbor_blocks(tracker, output, &arguments->comm->topology->sources, BUFFER_WRITTEN);
    }
    if (form.mode != COLL_PERSISTENT)
        tracker_activate(tracker);
    verify_collective_call(arguments, form);
    return tracker;
}

static ALWAYS_INLINE struct collective_arguments
make_collective_arguments(struct comm *comm, int root, struct buffer_argument send,
                          struct buffer_argument receive)
{
    return (struct collective_arguments){
        .comm = comm, .root = comm->local ? NO_ROOT : root, .send = send, .receive = receive};
}

/* Returns this rank's block of `recvbuf`, which stands for a `sendbuf` of MPI_IN_PLACE. */
static struct buffer_argument make_in_place_argument(const struct buffer_argument *recvbuf,
                                                     const struct comm *comm)
{
    return (struct buffer_argument){.block_count = 1,
                                    .first = get_argument_block(recvbuf, comm->rank)};
}

/* Data movement */

int checked_barrier(struct comm *comm, struct coll_form form)
{
    /* The exchange of a blocking check is itself a barrier. */
    if (verify_collective_call(&(struct collective_arguments){.comm = comm, .root = NO_ROOT},
                               form) &&
        form.mode == COLL_BLOCKING && !selected_algorithms[BARRIER])
        return MPI_SUCCESS;
    return mpi_barrier(comm, form);
}

static ALWAYS_INLINE struct buffer_tracker *
begin_checked_scatter(struct buffer_argument input, struct buffer_argument output, bool send_varies,
                      int root, struct comm *comm, struct coll_form form)
{
    struct collective_arguments arguments = make_collective_arguments(comm, root, input, output);
    arguments.send_varies = send_varies;
    arguments.has_single_source = true;
    arguments.source = root;
    return begin_checked_collective(&arguments, &input, &output, form);
}

int checked_bcast(const struct buffer *buffer, int root, struct comm *comm, struct coll_form form)
{
    bool is_sender = is_root(comm, root);
    struct buffer_tracker *tracker = begin_checked_scatter(
        make_regular_argument("buffer", buffer, is_sender),
        make_regular_argument("buffer", buffer, !is_sender && root >= 0), false, root, comm, form);
    return tracker_end_call(tracker, mpi_bcast(buffer, root, comm, form), form.request);
}

static int get_root_block_count(const struct comm *comm, int root)
{
    return is_root(comm, root) ? comm->peer_count : 0;
}

int checked_scatter(const struct buffer *sendbuf, const struct buffer *recvbuf, int root,
                    struct comm *comm, struct coll_form form)
{
    struct buffer_tracker *tracker = begin_checked_scatter(
        make_regular_argument("sendbuf", sendbuf, get_root_block_count(comm, root)),
        make_regular_argument("recvbuf", recvbuf, root >= 0), false, root, comm, form);
    return tracker_end_call(tracker, mpi_scatter(sendbuf, recvbuf, root, comm, form), form.request);
}

int checked_scatterv(const void *sendbuf, struct counts sendcounts, struct counts displs,
                     struct datatype *sendtype, const struct buffer *recvbuf, int root,
                     struct comm *comm, struct coll_form form)
{
    struct irregular_buffer sent = {sendbuf, sendcounts, displs, sendtype, nullptr};
    struct buffer_tracker *tracker = begin_checked_scatter(
        make_irregular_argument("sendbuf", &sent, get_root_block_count(comm, root)),
        make_regular_argument("recvbuf", recvbuf, root >= 0), true, root, comm, form);
    return tracker_end_call(
        tracker, mpi_scatterv(sendbuf, sendcounts, displs, sendtype, recvbuf, root, comm, form),
        form.request);
}

static ALWAYS_INLINE struct buffer_tracker *
begin_checked_gather(const struct buffer *sendbuf, bool is_sender, struct buffer_argument output,
                     int root, struct comm *comm, struct coll_form form)
{
    struct buffer_argument input = make_regular_argument("sendbuf", sendbuf, is_sender);
    bool in_place = is_sender && !input.block_count;
    struct collective_arguments arguments = make_collective_arguments(
        comm, root, in_place ? make_in_place_argument(&output, comm) : input, output);
    return begin_checked_collective(&arguments, &input, &output, form);
}

int checked_gather(const struct buffer *sendbuf, const struct buffer *recvbuf, int root,
                   struct comm *comm, struct coll_form form)
{
    struct buffer_argument output =
        make_regular_argument("recvbuf", recvbuf, get_root_block_count(comm, root));
    struct buffer_tracker *tracker =
        begin_checked_gather(sendbuf, root >= 0, output, root, comm, form);
    return tracker_end_call(tracker, mpi_gather(sendbuf, recvbuf, root, comm, form), form.request);
}

int checked_gatherv(const struct buffer *sendbuf, void *recvbuf, struct counts recvcounts,
                    struct counts displs, struct datatype *recvtype, int root, struct comm *comm,
                    struct coll_form form)
{
    struct irregular_buffer received = {recvbuf, recvcounts, displs, recvtype, nullptr};
    struct buffer_argument output =
        make_irregular_argument("recvbuf", &received, get_root_block_count(comm, root));
    struct buffer_tracker *tracker =
        begin_checked_gather(sendbuf, root >= 0, output, root, comm, form);
    return tracker_end_call(
        tracker, mpi_gatherv(sendbuf, recvbuf, recvcounts, displs, recvtype, root, comm, form),
        form.request);
}

int checked_allgather(const struct buffer *sendbuf, const struct buffer *recvbuf, struct comm *comm,
                      struct coll_form form)
{
    struct buffer_tracker *tracker = begin_checked_gather(
        sendbuf, true, make_regular_argument("recvbuf", recvbuf, comm->peer_count), NO_ROOT, comm,
        form);
    return tracker_end_call(tracker, mpi_allgather(sendbuf, recvbuf, comm, form), form.request);
}

int checked_allgatherv(const struct buffer *sendbuf, void *recvbuf, struct counts recvcounts,
                       struct counts displs, struct datatype *recvtype, struct comm *comm,
                       struct coll_form form)
{
    struct irregular_buffer received = {recvbuf, recvcounts, displs, recvtype, nullptr};
    struct buffer_tracker *tracker = begin_checked_gather(
        sendbuf, true, make_irregular_argument("recvbuf", &received, comm->peer_count), NO_ROOT,
        comm, form);
    return tracker_end_call(
        tracker, mpi_allgatherv(sendbuf, recvbuf, recvcounts, displs, recvtype, comm, form),
        form.request);
}

static ALWAYS_INLINE struct buffer_tracker *begin_checked_alltoall(struct buffer_argument input,
                                                                   struct buffer_argument output,
                                                                   struct comm *comm,
                                                                   struct coll_form form)
{
    struct collective_arguments arguments =
        make_collective_arguments(comm, NO_ROOT, input.block_count ? input : output, output);
    arguments.send_varies = output.irregular;
    return begin_checked_collective(&arguments, &input, &output, form);
}

int checked_alltoall(const struct buffer *sendbuf, const struct buffer *recvbuf, struct comm *comm,
                     struct coll_form form)
{
    struct buffer_tracker *tracker = begin_checked_alltoall(
        make_regular_argument("sendbuf", sendbuf, comm->peer_count),
        make_regular_argument("recvbuf", recvbuf, comm->peer_count), comm, form);
    return tracker_end_call(tracker, mpi_alltoall(sendbuf, recvbuf, comm, form), form.request);
}

int checked_alltoallv(const void *sendbuf, struct counts sendcounts, struct counts sdispls,
                      struct datatype *sendtype, void *recvbuf, struct counts recvcounts,
                      struct counts rdispls, struct datatype *recvtype, struct comm *comm,
                      struct coll_form form)
{
    struct irregular_buffer sent = {sendbuf, sendcounts, sdispls, sendtype, nullptr},
                            received = {recvbuf, recvcounts, rdispls, recvtype, nullptr};
    struct buffer_tracker *tracker = begin_checked_alltoall(
        make_irregular_argument("sendbuf", &sent, comm->peer_count),
        make_irregular_argument("recvbuf", &received, comm->peer_count), comm, form);
    return tracker_end_call(tracker,
                            mpi_alltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf,
                                          recvcounts, rdispls, recvtype, comm, form),
                            form.request);
}

int checked_alltoallw(const void *sendbuf, struct counts sendcounts, struct counts sdispls,
                      struct datatype **sendtypes, void *recvbuf, struct counts recvcounts,
                      struct counts rdispls, struct datatype **recvtypes, struct comm *comm,
                      struct coll_form form)
{
    struct irregular_buffer sent = {sendbuf, sendcounts, sdispls, nullptr, sendtypes},
                            received = {recvbuf, recvcounts, rdispls, nullptr, recvtypes};
    struct buffer_tracker *tracker = begin_checked_alltoall(
        make_irregular_argument("sendbuf", &sent, comm->peer_count),
        make_irregular_argument("recvbuf", &received, comm->peer_count), comm, form);
    return tracker_end_call(tracker,
                            mpi_alltoallw(sendbuf, sendcounts, sdispls, sendtypes, recvbuf,
                                          recvcounts, rdispls, recvtypes, comm, form),
                            form.request);
}

/* Reductions */

struct reduction_arguments {
    struct buffer input, output; /* the accessed buffers; `input` may be MPI_IN_PLACE */
    struct buffer_argument send, receive;
};

static struct reduction_arguments make_reduction_arguments(const void *sendbuf, void *recvbuf,
                                                           int64_t count, struct datatype *type)
{
    struct buffer output = {recvbuf, count, type};
    struct buffer_argument block = {.block_count = 1, .first = output};
    return (struct reduction_arguments){{(void *)sendbuf, count, type}, output, block, block};
}

static ALWAYS_INLINE struct buffer_tracker *
begin_checked_reduction(const struct reduction_arguments *reduction, const struct op *op, int root,
                        struct comm *comm, struct coll_form form)
{
    struct collective_arguments arguments =
        make_collective_arguments(comm, root, reduction->send, reduction->receive);
    struct buffer_argument input = make_regular_argument("sendbuf", &reduction->input, 1),
                           output = make_regular_argument("recvbuf", &reduction->output, 1);
    /* On an intercommunicator, ranks that pass MPI_PROC_NULL need not pass the same `op`. */
    arguments.op = comm->local ? nullptr : op;
    arguments.send_varies = arguments.send.irregular;
    return begin_checked_collective(&arguments, &input, &output, form);
}

int checked_reduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                   struct op *op, int root, struct comm *comm, struct coll_form form)
{
    struct reduction_arguments reduction =
        make_reduction_arguments(sendbuf, recvbuf, count, datatype);
    if (root < 0)
        reduction.input.count = 0;
    if (!is_root(comm, root))
        reduction.output.count = reduction.receive.block_count = 0;
    struct buffer_tracker *tracker = begin_checked_reduction(&reduction, op, root, comm, form);
    return tracker_end_call(
        tracker, mpi_reduce(sendbuf, recvbuf, count, datatype, op, root, comm, form), form.request);
}

int checked_allreduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                      struct op *op, struct comm *comm, struct coll_form form)
{
    struct reduction_arguments reduction =
        make_reduction_arguments(sendbuf, recvbuf, count, datatype);
    struct buffer_tracker *tracker = begin_checked_reduction(&reduction, op, NO_ROOT, comm, form);
    return tracker_end_call(
        tracker, mpi_allreduce(sendbuf, recvbuf, count, datatype, op, comm, form), form.request);
}

int checked_scan(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                 struct op *op, struct comm *comm, struct coll_form form)
{
    struct reduction_arguments reduction =
        make_reduction_arguments(sendbuf, recvbuf, count, datatype);
    struct buffer_tracker *tracker = begin_checked_reduction(&reduction, op, NO_ROOT, comm, form);
    return tracker_end_call(tracker, mpi_scan(sendbuf, recvbuf, count, datatype, op, comm, form),
                            form.request);
}

int checked_exscan(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                   struct op *op, struct comm *comm, struct coll_form form)
{
    struct reduction_arguments reduction =
        make_reduction_arguments(sendbuf, recvbuf, count, datatype);
    if (comm->rank == 0 && sendbuf != MPI_IN_PLACE)
        reduction.output.count = 0;
    struct buffer_tracker *tracker = begin_checked_reduction(&reduction, op, NO_ROOT, comm, form);
    return tracker_end_call(tracker, mpi_exscan(sendbuf, recvbuf, count, datatype, op, comm, form),
                            form.request);
}

/*
 * An intercommunicator's groups may partition the result differently, so they compare only `total`.
 */
static void set_reduce_scatter_total(struct reduction_arguments *reduction, int64_t total,
                                     const struct comm *comm)
{
    reduction->input.count = total;
    if (reduction->input.address == MPI_IN_PLACE)
        reduction->output.count = total;
    if (comm->local)
        reduction->send = reduction->receive =
            (struct buffer_argument){.block_count = 1, .first = reduction->input};
}

int checked_reduce_scatter_block(const void *sendbuf, void *recvbuf, int64_t recvcount,
                                 struct datatype *datatype, struct op *op, struct comm *comm,
                                 struct coll_form form)
{
    struct reduction_arguments reduction =
        make_reduction_arguments(sendbuf, recvbuf, recvcount, datatype);
    set_reduce_scatter_total(&reduction, recvcount * comm->size, comm);
    struct buffer_tracker *tracker = begin_checked_reduction(&reduction, op, NO_ROOT, comm, form);
    return tracker_end_call(
        tracker, mpi_reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm, form),
        form.request);
}

int checked_reduce_scatter(const void *sendbuf, void *recvbuf, struct counts recvcounts,
                           struct datatype *datatype, struct op *op, struct comm *comm,
                           struct coll_form form)
{
    struct reduction_arguments reduction =
        make_reduction_arguments(sendbuf, recvbuf, get_count(recvcounts, comm->rank), datatype);
    struct irregular_buffer blocks = {.counts = recvcounts, .type = datatype};
    reduction.send = make_irregular_argument(nullptr, &blocks, comm->size);
    int64_t total = 0;
    for (int rank = 0; rank < comm->size; rank++)
        total += get_count(recvcounts, rank);
    set_reduce_scatter_total(&reduction, total, comm);
    struct buffer_tracker *tracker = begin_checked_reduction(&reduction, op, NO_ROOT, comm, form);
    return tracker_end_call(
        tracker, mpi_reduce_scatter(sendbuf, recvbuf, recvcounts, datatype, op, comm, form),
        form.request);
}

/* Neighborhood collectives */

static struct buffer_tracker *begin_checked_neighborhood(struct buffer_argument input,
                                                         struct buffer_argument output,
                                                         struct comm *comm, struct coll_form form)
{
    struct collective_arguments arguments = make_collective_arguments(comm, NO_ROOT, input, output);
    arguments.is_neighborhood = true;
    return begin_checked_collective(&arguments, &input, &output, form);
}

int checked_neighbor_allgather(const struct buffer *sendbuf, const struct buffer *recvbuf,
                               struct comm *comm, struct coll_form form)
{
    struct buffer_tracker *tracker = begin_checked_neighborhood(
        make_regular_argument("sendbuf", sendbuf, 1),
        make_regular_argument("recvbuf", recvbuf, topology_get_indegree(comm)), comm, form);
    return tracker_end_call(tracker, mpi_neighbor_allgather(sendbuf, recvbuf, comm, form),
                            form.request);
}

int checked_neighbor_allgatherv(const struct buffer *sendbuf, void *recvbuf,
                                struct counts recvcounts, struct counts displs,
                                struct datatype *recvtype, struct comm *comm, struct coll_form form)
{
    struct irregular_buffer received = {recvbuf, recvcounts, displs, recvtype, nullptr};
    struct buffer_tracker *tracker = begin_checked_neighborhood(
        make_regular_argument("sendbuf", sendbuf, 1),
        make_irregular_argument("recvbuf", &received, topology_get_indegree(comm)), comm, form);
    return tracker_end_call(
        tracker,
        mpi_neighbor_allgatherv(sendbuf, recvbuf, recvcounts, displs, recvtype, comm, form),
        form.request);
}

int checked_neighbor_alltoall(const struct buffer *sendbuf, const struct buffer *recvbuf,
                              struct comm *comm, struct coll_form form)
{
    struct buffer_tracker *tracker = begin_checked_neighborhood(
        make_regular_argument("sendbuf", sendbuf, topology_get_outdegree(comm)),
        make_regular_argument("recvbuf", recvbuf, topology_get_indegree(comm)), comm, form);
    return tracker_end_call(tracker, mpi_neighbor_alltoall(sendbuf, recvbuf, comm, form),
                            form.request);
}

static struct buffer_tracker *begin_checked_irregular_neighborhood(struct irregular_buffer sent,
                                                                   struct irregular_buffer received,
                                                                   struct comm *comm,
                                                                   struct coll_form form)
{
    return begin_checked_neighborhood(
        make_irregular_argument("sendbuf", &sent, topology_get_outdegree(comm)),
        make_irregular_argument("recvbuf", &received, topology_get_indegree(comm)), comm, form);
}

int checked_neighbor_alltoallv(const void *sendbuf, struct counts sendcounts, struct counts sdispls,
                               struct datatype *sendtype, void *recvbuf, struct counts recvcounts,
                               struct counts rdispls, struct datatype *recvtype, struct comm *comm,
                               struct coll_form form)
{
    struct buffer_tracker *tracker = begin_checked_irregular_neighborhood(
        (struct irregular_buffer){sendbuf, sendcounts, sdispls, sendtype, nullptr},
        (struct irregular_buffer){recvbuf, recvcounts, rdispls, recvtype, nullptr}, comm, form);
    return tracker_end_call(tracker,
                            mpi_neighbor_alltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf,
                                                   recvcounts, rdispls, recvtype, comm, form),
                            form.request);
}

int checked_neighbor_alltoallw(const void *sendbuf, struct counts sendcounts, struct counts sdispls,
                               struct datatype **sendtypes, void *recvbuf, struct counts recvcounts,
                               struct counts rdispls, struct datatype **recvtypes,
                               struct comm *comm, struct coll_form form)
{
    struct buffer_tracker *tracker = begin_checked_irregular_neighborhood(
        (struct irregular_buffer){sendbuf, sendcounts, sdispls, nullptr, sendtypes},
        (struct irregular_buffer){recvbuf, recvcounts, rdispls, nullptr, recvtypes}, comm, form);
    return tracker_end_call(tracker,
                            mpi_neighbor_alltoallw(sendbuf, sendcounts, sdispls, sendtypes, recvbuf,
                                                   recvcounts, rdispls, recvtypes, comm, form),
                            form.request);
}
