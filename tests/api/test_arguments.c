/* The generated argument checks reject invalid arguments and accept valid ones. */
#include <limits.h>

#include "tests/support/errors.h"

#define WORLD MPI_COMM_WORLD

static int get_world_rank(void)
{
    int rank;
    assert_success(MPI_Comm_rank(WORLD, &rank));
    return rank;
}

static void test_null_pointers_are_rejected(void **)
{
    set_errors_return();
    int value = 0;
    MPI_Datatype type;
    assert_int_equal(MPI_Comm_rank(WORLD, nullptr), MPI_ERR_ARG);
    assert_int_equal(MPI_Type_size(MPI_INT, nullptr), MPI_ERR_ARG);
    assert_int_equal(MPI_Type_contiguous(1, MPI_INT, nullptr), MPI_ERR_ARG);
    assert_int_equal(MPI_Type_free(nullptr), MPI_ERR_ARG);
    assert_int_equal(MPI_Comm_set_name(WORLD, nullptr), MPI_ERR_ARG);
    assert_int_equal(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &value), MPI_ERR_ARG);
    assert_int_equal(MPI_Op_create(nullptr, 1, &(MPI_Op){0}), MPI_ERR_ARG);
    assert_int_equal(MPI_Waitall(1, nullptr, MPI_STATUSES_IGNORE), MPI_ERR_ARG);
    assert_int_equal(MPI_Type_indexed(1, nullptr, &value, MPI_INT, &type), MPI_ERR_ARG);

    assert_success(MPI_Waitall(0, nullptr, MPI_STATUSES_IGNORE));
    assert_success(MPI_Type_create_struct(0, nullptr, nullptr, nullptr, &type));
    assert_success(MPI_Type_free(&type));
}

static void test_invalid_counts_ranks_and_tags_are_rejected(void **)
{
    set_errors_return();
    int value = 0;
    MPI_Datatype type;
    assert_int_equal(MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    assert_int_equal(MPI_Send_c(&value, INT64_MAX / 2, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    assert_int_equal(MPI_Type_indexed(2, (int[]){1, -1}, (int[]){0, 1}, MPI_INT, &type),
                     MPI_ERR_COUNT);
    assert_int_equal(MPI_Send(&value, 1, MPI_INT, 2, 0, WORLD), MPI_ERR_RANK);
    assert_int_equal(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    assert_int_equal(MPI_Recv(&value, 1, MPI_INT, -9, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_RANK);
    assert_int_equal(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    assert_int_equal(MPI_Recv(&value, 1, MPI_INT, 0, -9, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TAG);
    assert_int_equal(MPI_Bcast(&value, 1, MPI_INT, 2, WORLD), MPI_ERR_ROOT);
    assert_int_equal(MPI_Bcast(&value, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    assert_int_equal(MPI_Bcast(&value, 1, MPI_INT, MPI_PROC_NULL, WORLD), MPI_ERR_ROOT);
}

static void test_invalid_handles_are_rejected(void **)
{
    set_errors_return();
    int value = 0;
    MPI_Datatype type, stale;
    assert_int_equal(MPI_Comm_size(MPI_COMM_NULL, &value), MPI_ERR_COMM);
    assert_int_equal(MPI_Comm_size((MPI_Comm)0, &value), MPI_ERR_COMM);
    assert_int_equal(MPI_Comm_size((MPI_Comm)(intptr_t)&value, &value), MPI_ERR_COMM);
    if (sizeof(MPI_Comm) > sizeof(int))
        assert_int_equal(MPI_Comm_size((MPI_Comm)((intptr_t)WORLD + (1L << 32)), &value),
                         MPI_ERR_COMM);
    assert_int_equal(MPI_Comm_size((MPI_Comm)MPI_INT, &value), MPI_ERR_COMM);
    assert_int_equal(MPI_Type_size((MPI_Datatype)MPI_SUM, &value), MPI_ERR_TYPE);
    assert_int_equal(MPI_Op_commutative(MPI_OP_NULL, &value), MPI_ERR_OP);
    assert_int_equal(MPI_Info_get_nkeys(MPI_INFO_NULL, &value), MPI_ERR_INFO);
    assert_int_equal(MPI_Wait(&(MPI_Request){0}, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    assert_int_equal(MPI_Comm_set_errhandler(WORLD, MPI_ERRHANDLER_NULL), MPI_ERR_ERRHANDLER);

    assert_success(MPI_Type_contiguous(1, MPI_INT, &type));
    assert_int_equal(MPI_Send(&value, 1, type, 0, 0, WORLD), MPI_ERR_TYPE);
    assert_int_equal(MPI_Comm_size((MPI_Comm)type, &value), MPI_ERR_COMM);
    stale = type;
    assert_success(MPI_Type_free(&type));
    assert_ptr_equal(type, MPI_DATATYPE_NULL);
    /* The next datatype reuses the handle slot of `stale`. */
    assert_success(MPI_Type_contiguous(2, MPI_INT, &type));
    assert_int_equal(MPI_Type_size(stale, &value), MPI_ERR_TYPE);
    assert_int_equal(MPI_Type_free(&stale), MPI_ERR_TYPE);
    assert_int_equal(MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){0}, &stale, &stale),
                     MPI_ERR_TYPE);
    assert_success(MPI_Type_free(&type));
}

static void test_handles_stay_valid_after_table_growth(void **)
{
    set_errors_return();
    enum { COUNT = 20000 };
    static MPI_Datatype types[COUNT], freed[COUNT];
    for (int i = 0; i < COUNT; i++) {
        assert_success(MPI_Type_contiguous(0, MPI_BYTE, &freed[i]));
        assert_success(MPI_Type_free(&(MPI_Datatype){freed[i]}));
        assert_success(MPI_Type_contiguous(i, MPI_BYTE, &types[i]));
    }
    for (int i = 0; i < COUNT; i++) {
        int size, integer_handle = MPI_Type_toint(types[i]);
        assert_true((unsigned)integer_handle >= 4096);
        assert_success(MPI_Type_size(MPI_Type_f2c(integer_handle), &size));
        assert_int_equal(size, i);
        assert_int_equal(MPI_Type_size(freed[i], &size), MPI_ERR_TYPE);
        assert_success(MPI_Type_free(&types[i]));
    }
}

static void test_request_arrays_are_validated(void **)
{
    set_errors_return();
    enum { COUNT = 1000 };
    static MPI_Request requests[COUNT];
    static int values[COUNT];
    for (int i = 0; i < COUNT; i++)
        assert_success(MPI_Irecv(&values[i], 1, MPI_INT, 0, i, WORLD, &requests[i]));
    for (int i = 0; i < COUNT; i++)
        assert_success(MPI_Send(&i, 1, MPI_INT, 0, i, WORLD));
    MPI_Request first = requests[0], duplicates[] = {first, MPI_REQUEST_NULL, first};
    assert_int_equal(MPI_Waitall(3, duplicates, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    assert_success(MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < COUNT; i++) {
        assert_ptr_equal(requests[i], MPI_REQUEST_NULL);
        assert_int_equal(values[i], i);
    }
    assert_int_equal(MPI_Wait(&first, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
}

static void test_null_buffers_are_rejected_if_accessed(void **)
{
    set_errors_return();
    int value = 7, copy = 0, one = 1, zero = 0;
    assert_int_equal(MPI_Send(nullptr, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    assert_int_equal(MPI_Allreduce(&value, nullptr, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    assert_int_equal(MPI_Allgatherv(&value, 1, MPI_INT, nullptr, &one, &zero, MPI_INT, WORLD),
                     MPI_ERR_BUFFER);
    assert_success(MPI_Send(nullptr, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD));
    assert_success(MPI_Allreduce(nullptr, nullptr, 0, MPI_INT, MPI_SUM, WORLD));

    MPI_Aint address;
    MPI_Datatype absolute;
    assert_success(MPI_Address(&value, &address));
    assert_success(MPI_Type_hindexed(1, &one, &address, MPI_INT, &absolute));
    assert_success(MPI_Type_commit(&absolute));
    assert_success(MPI_Sendrecv(MPI_BOTTOM, 1, absolute, 0, 0, &copy, 1, MPI_INT, 0, 0, WORLD,
                                MPI_STATUS_IGNORE));
    assert_int_equal(copy, 7);
    assert_success(MPI_Type_free(&absolute));
}

static void test_invalid_in_place_and_aliasing_are_rejected(void **)
{
    set_errors_return();
    int value = 0, peer = 1 - get_world_rank();
    assert_int_equal(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    assert_int_equal(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    assert_int_equal(MPI_Allreduce(&value, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD),
                     MPI_ERR_BUFFER);
    assert_int_equal(MPI_Allreduce(&value, &value, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    assert_int_equal(MPI_Reduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, peer, WORLD),
                     MPI_ERR_BUFFER);
}

static void test_collectives_reject_aliased_buffers(void **)
{
    set_errors_return();
    int rank = get_world_rank(), all[2] = {}, *own = &all[rank];
    int ones[] = {1, 1}, displacements[] = {0, 1}, bytes[] = {0, sizeof(int)};
    MPI_Datatype types[] = {MPI_INT, MPI_INT};
    MPI_Request request;
    int errors[] = {
        MPI_Gather(own, 1, MPI_INT, all, 1, MPI_INT, rank, WORLD),
        MPI_Gatherv(own, 1, MPI_INT, all, ones, displacements, MPI_INT, rank, WORLD),
        MPI_Scatter(all, 1, MPI_INT, own, 1, MPI_INT, rank, WORLD),
        MPI_Scatterv(all, ones, displacements, MPI_INT, own, 1, MPI_INT, rank, WORLD),
        MPI_Iallgather(own, 1, MPI_INT, all, 1, MPI_INT, WORLD, &request),
        MPI_Allgatherv(own, 1, MPI_INT, all, ones, displacements, MPI_INT, WORLD),
        MPI_Alltoall_init(all, 1, MPI_INT, all, 1, MPI_INT, WORLD, MPI_INFO_NULL, &request),
        MPI_Alltoallv(all, ones, displacements, MPI_INT, all, ones, displacements, MPI_INT, WORLD),
        MPI_Alltoallw(all, ones, bytes, types, all, ones, bytes, types, WORLD),
        MPI_Exscan(all, all, 1, MPI_INT, MPI_SUM, WORLD),
    };
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        assert_int_equal(errors[i], MPI_ERR_BUFFER);
}

static void test_disjoint_blocks_may_share_base_address(void **)
{
    int rank = get_world_rank(), all[4] = {10 + rank, 20 + rank};
    int ones[] = {1, 1}, zeros[] = {0, 0}, front[] = {0, 1}, back[] = {2, 3};
    assert_success(MPI_Allgather(all, 0, MPI_INT, all, 0, MPI_INT, WORLD));
    assert_success(MPI_Alltoallv(all, zeros, front, MPI_INT, all, zeros, front, MPI_INT, WORLD));
    assert_success(MPI_Alltoallv(all, ones, front, MPI_INT, all, ones, back, MPI_INT, WORLD));
    assert_int_equal(all[2], 10 * (rank + 1));
    assert_int_equal(all[3], 10 * (rank + 1) + 1);
    assert_success(MPI_Allgatherv(all, 1, MPI_INT, all, ones, back, MPI_INT, WORLD));
    assert_int_equal(all[2], 10);
    assert_int_equal(all[3], 11);
}

static void test_ignored_arguments_are_not_checked(void **)
{
    int rank = get_world_rank(), value = 10 + rank, all[2] = {10, 0};
    int counts[] = {1, 1}, displacements[] = {0, 1};
    MPI_Datatype invalid_type = (MPI_Datatype)(uintptr_t)&value;
    if (rank == 0) {
        assert_success(MPI_Gatherv(MPI_IN_PLACE, -1, invalid_type, all, counts, displacements,
                                   MPI_INT, 0, WORLD));
        assert_int_equal(all[1], 11);
        assert_success(MPI_Reduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, 0, WORLD));
        assert_success(
            MPI_Scatter((int[]){0, value}, 1, MPI_INT, MPI_IN_PLACE, -1, invalid_type, 0, WORLD));
    } else {
        assert_success(
            MPI_Gatherv(&value, 1, MPI_INT, nullptr, nullptr, nullptr, invalid_type, 0, WORLD));
        assert_success(MPI_Reduce(&value, nullptr, 1, MPI_INT, MPI_SUM, 0, WORLD));
        assert_success(MPI_Scatter(nullptr, -1, invalid_type, &value, 1, MPI_INT, 0, WORLD));
    }
    assert_int_equal(value, 21);

    MPI_Datatype types[] = {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
    int zeros[] = {0, 0};
    assert_success(
        MPI_Alltoallw(nullptr, zeros, zeros, types, nullptr, zeros, zeros, types, WORLD));
    assert_success(MPI_Sendrecv(nullptr, 0, types[0], rank, 0, nullptr, 0, types[0], rank, 0, WORLD,
                                MPI_STATUS_IGNORE));
    set_errors_return();
    assert_int_equal(MPI_Send(&value, 1, types[0], rank, 0, WORLD), MPI_ERR_TYPE);
}

static void test_intercomm_roots_are_validated(void **)
{
    set_errors_return();
    int rank = get_world_rank(), received = 0;
    MPI_Comm local_comm, inter;
    MPI_Datatype invalid_type = (MPI_Datatype)(uintptr_t)&received;
    assert_success(MPI_Comm_split(WORLD, rank == 2, 0, &local_comm));
    assert_success(MPI_Intercomm_create(local_comm, 0, rank == 1 ? MPI_COMM_NULL : WORLD,
                                        rank == 2 ? 0 : 2, 0, &inter));
    assert_int_equal(MPI_Allreduce(MPI_IN_PLACE, &received, 1, MPI_INT, MPI_SUM, inter),
                     MPI_ERR_BUFFER);
    assert_int_equal(MPI_Bcast(&received, 1, MPI_INT, rank == 2 ? 2 : 1, inter), MPI_ERR_ROOT);
    if (rank == 0)
        assert_success(
            MPI_Gather(nullptr, -1, invalid_type, &received, 1, MPI_INT, MPI_ROOT, inter));
    else if (rank == 1)
        assert_success(
            MPI_Gather(nullptr, -1, invalid_type, nullptr, -1, invalid_type, MPI_PROC_NULL, inter));
    else
        assert_success(MPI_Gather(&rank, 1, MPI_INT, nullptr, -1, invalid_type, 0, inter));
    assert_int_equal(received, rank == 0 ? 2 : 0);
    assert_success(MPI_Comm_free(&inter));
    assert_success(MPI_Comm_free(&local_comm));
}

static void test_int_overflow_returns_undefined(void **)
{
    MPI_Datatype type;
    MPI_Count large;
    MPI_Aint extent;
    int size;
    assert_success(MPI_Type_contiguous(INT_MAX, MPI_INT, &type));
    assert_success(MPI_Type_size(type, &size));
    assert_int_equal(size, MPI_UNDEFINED);
    assert_success(MPI_Type_size_c(type, &large));
    assert_int_equal(large, 4L * INT_MAX);
    assert_success(MPI_Type_extent(type, &extent));
    assert_int_equal(extent, large);
    assert_success(MPI_Type_free(&type));
}

static void test_unsupported_calls_return_error(void **)
{
    set_errors_return();
    MPI_Comm comm;
    char port[MPI_MAX_PORT_NAME];
    assert_int_equal(MPI_Open_port(MPI_INFO_NULL, port), MPI_ERR_UNSUPPORTED_OPERATION);
    assert_int_equal(MPI_Comm_spawn("a", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &comm, nullptr),
                     MPI_ERR_UNSUPPORTED_OPERATION);
    assert_success(MPI_Comm_get_parent(&comm));
    assert_ptr_equal(comm, MPI_COMM_NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_null_pointers_are_rejected, 1),
        mini_mpi_unit_test(test_invalid_counts_ranks_and_tags_are_rejected, 2),
        mini_mpi_unit_test(test_invalid_handles_are_rejected, 1),
        mini_mpi_unit_test(test_handles_stay_valid_after_table_growth, 1),
        mini_mpi_unit_test(test_request_arrays_are_validated, 1),
        mini_mpi_unit_test(test_null_buffers_are_rejected_if_accessed, 1),
        mini_mpi_unit_test(test_invalid_in_place_and_aliasing_are_rejected, 2),
        mini_mpi_unit_test(test_collectives_reject_aliased_buffers, 2),
        mini_mpi_unit_test(test_disjoint_blocks_may_share_base_address, 2),
        mini_mpi_unit_test(test_ignored_arguments_are_not_checked, 2),
        mini_mpi_unit_test(test_intercomm_roots_are_validated, 3),
        mini_mpi_unit_test(test_int_overflow_returns_undefined, 1),
        mini_mpi_unit_test(test_unsupported_calls_return_error, 1),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
