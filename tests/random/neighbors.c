/* Neighborhood collectives and cancellation on a periodic 1-D Cartesian communicator. */
#include "tests/random/program.h"

enum { MAX_WORDS = 50000 };

/* A block sent to the left is received from the right, even if `left` equals `right`. */
static void exchange_with_neighbors(MPI_Comm ring, int rank, int left, int right)
{
    int word_count = draw_common_length(MAX_WORDS);
    struct array out = array_create(choose_layout(word_count, draw_local_int), 2 * word_count);
    struct array in = array_create(choose_layout(word_count, draw_local_int), 2 * word_count);
    for (int direction = 0; direction < 2; direction++) {
        array_fill(&out, direction * word_count, 2 * rank + direction, word_count);
        array_expect(&in, direction * word_count, direction ? 2 * right : 2 * left + 1, word_count);
    }
    struct pending_call call = {.request = MPI_REQUEST_NULL, .arrays = {out, in}};
    if (draw_common_int(2))
        MPI_Neighbor_alltoall(out.memory, out.count / 2, out.layout->type, in.memory, in.count / 2,
                              in.layout->type, ring);
    else
        MPI_Ineighbor_alltoall(out.memory, out.count / 2, out.layout->type, in.memory, in.count / 2,
                               in.layout->type, ring, &call.request);
    add_pending_call(call);
}

/* No operation on the new communicator `ring` matches the request, so MPI_Cancel must succeed. */
static void cancel_unmatched_request(MPI_Comm ring, int peer)
{
    int word_count = draw_common_length(MAX_WORDS), cancelled;
    struct array array = array_create(choose_layout(word_count, draw_local_int), word_count);
    MPI_Request request;
    MPI_Status status;
    if (draw_local_int(2))
        MPI_Irecv(BUFFER_ARGS(array), peer, 0, ring, &request);
    else
        MPI_Issend(BUFFER_ARGS(array), peer, 1, ring, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    check_condition(cancelled, "MPI_Cancel did not cancel an unmatched request");
    array_check(&array);
}

void run_neighbor_step(const struct team *team)
{
    MPI_Comm ring;
    int left, right;
    MPI_Cart_create(team->comm, 1, &team->size, (int[]){1}, 0, &ring);
    MPI_Cart_shift(ring, 0, 1, &left, &right);
    check_condition(right == (team->rank + 1) % team->size && (left + 1) % team->size == team->rank,
                    "MPI_Cart_shift returned the wrong neighbors");
    exchange_with_neighbors(ring, team->rank, left, right);
    cancel_unmatched_request(ring, right);
    MPI_Comm_free(&ring);
}
