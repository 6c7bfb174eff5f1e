/* Creating, comparing and freeing intracommunicators and intercommunicators. */
#include <limits.h>

#include "tests/support/ranks.h"

#define WORLD MPI_COMM_WORLD
#define SEVERAL_SIZES 2, 3, 4, 5, 7, 8, 13

/* The number of world ranks with rank % modulus == remainder. */
static int count_congruent_ranks(int remainder, int modulus)
{
    return (get_size(WORLD) - remainder + modulus - 1) / modulus;
}

static int get_last_congruent_rank(int remainder, int modulus)
{
    return remainder + (count_congruent_ranks(remainder, modulus) - 1) * modulus;
}

static int compare_comms(MPI_Comm first, MPI_Comm second)
{
    int result;
    MPI_Comm_compare(first, second, &result);
    return result;
}

static void test_duplicates_have_separate_contexts(void **)
{
    MPI_Comm copies[3];
    MPI_Request requests[2];
    MPI_Comm_idup(WORLD, &copies[0], &requests[0]);
    MPI_Comm_idup(WORLD, &copies[1], &requests[1]);
    MPI_Comm_dup(WORLD, &copies[2]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 3; i++)
        MPI_Send(&i, 1, MPI_INT, (get_rank(WORLD) + 1) % get_size(WORLD), 9, copies[i]);
    for (int i = 2, received; i >= 0; i--) {
        MPI_Recv(&received, 1, MPI_INT, MPI_ANY_SOURCE, 9, copies[i], MPI_STATUS_IGNORE);
        assert_int_equal(received, i);
        assert_int_equal(compare_comms(copies[i], copies[i]), MPI_IDENT);
        assert_int_equal(compare_comms(copies[i], WORLD), MPI_CONGRUENT);
        assert_strided_peers(&copies[i], get_size(WORLD), 0, 1);
    }
}

static void test_idup_completes_after_parent_is_freed(void **)
{
    MPI_Comm parent, child;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_idup(parent, &child, &request);
    MPI_Comm_free(&parent);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_strided_peers(&child, get_size(WORLD), 0, 1);
}

static void test_split_orders_by_key_then_rank(void **)
{
    int rank = get_rank(WORLD), size = get_size(WORLD), color = rank % 3;
    MPI_Comm comm;
    MPI_Comm_split(WORLD, color, 7, &comm);
    assert_int_equal(compare_comms(comm, WORLD), size > 1 ? MPI_UNEQUAL : MPI_CONGRUENT);
    assert_strided_peers(&comm, count_congruent_ranks(color, 3), color, 3);
    MPI_Comm_split(WORLD, INT_MAX, rank == 0 ? INT_MAX : INT_MIN + size - rank, &comm);
    assert_int_equal(compare_comms(comm, WORLD), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    assert_strided_peers(&comm, size, size - 1, -1);
    MPI_Comm_split(WORLD, color == 0 ? MPI_UNDEFINED : color, -rank, &comm);
    if (color == 0)
        assert_true(comm == MPI_COMM_NULL);
    else
        assert_strided_peers(&comm, count_congruent_ranks(color, 3),
                             get_last_congruent_rank(color, 3), -3);
}

static MPI_Comm split_by_resource(int type, const char *resource)
{
    MPI_Comm comm;
    MPI_Info info = create_info("mpi_hw_resource_type", resource);
    MPI_Comm_split_type(WORLD, type, 0, info, &comm);
    MPI_Info_free(&info);
    return comm;
}

/* Embedded ranks are unbound, so the machine is the only resource that they share. */
static void test_split_type_follows_cpu_binding(void **)
{
    int size = get_size(WORLD);
    MPI_Comm comm;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -get_rank(WORLD), MPI_INFO_NULL, &comm);
    assert_strided_peers(&comm, size, size - 1, -1);
    comm = split_by_resource(MPI_COMM_TYPE_HW_GUIDED, "mpi_shared_memory");
    assert_strided_peers(&comm, size, 0, 1);
    comm = split_by_resource(MPI_COMM_TYPE_RESOURCE_GUIDED, "hwloc://Machine");
    assert_strided_peers(&comm, size, 0, 1);
    assert_true(split_by_resource(MPI_COMM_TYPE_HW_GUIDED, "teapot") == MPI_COMM_NULL);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &comm);
    assert_true(comm == MPI_COMM_NULL);
}

static void test_create_from_groups(void **)
{
    int parity = get_rank(WORLD) % 2, count = count_congruent_ranks(parity, 2),
        last = get_last_congruent_rank(parity, 2);
    MPI_Group own = create_world_range_group(last, 0, -2),
              evens = create_world_range_group(0, get_size(WORLD) - 1, 2);
    MPI_Comm comm;
    MPI_Comm_create(WORLD, own, &comm);
    assert_strided_peers(&comm, count, last, -2);
    MPI_Comm_create_group(WORLD, own, 5, &comm);
    assert_strided_peers(&comm, count, last, -2);
    MPI_Comm_create_from_group(own, "halves", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    assert_strided_peers(&comm, count, last, -2);
    MPI_Comm_create(WORLD, evens, &comm);
    if (parity == 0)
        assert_strided_peers(&comm, count, 0, 2);
    assert_true(comm == MPI_COMM_NULL);
    MPI_Comm_create_group(WORLD, MPI_GROUP_EMPTY, 0, &comm);
    assert_true(comm == MPI_COMM_NULL);
    MPI_Group_free(&own);
    MPI_Group_free(&evens);
}

/* An intercommunicator between the even and the odd ranks. Each leader is its group's last rank. */
static MPI_Comm create_parity_intercomm(void)
{
    int parity = get_rank(WORLD) % 2;
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, parity, 0, &half);
    int leader = get_size(half) - 1;
    MPI_Intercomm_create(half, leader, get_rank(half) == leader ? WORLD : MPI_COMM_NULL,
                         get_last_congruent_rank(!parity, 2), 3, &inter);
    MPI_Comm_free(&half);
    return inter;
}

static void test_intercomm_create_and_dup(void **)
{
    int rank = get_rank(WORLD), other = !(rank % 2), last = get_size(WORLD) - 1;
    MPI_Comm comms[4] = {create_parity_intercomm()};
    MPI_Request request;
    MPI_Comm_idup(comms[0], &comms[1], &request);
    MPI_Comm_dup(comms[0], &comms[2]);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Group local = create_world_range_group(!other, last, 2),
              remote = create_world_range_group(other, last, 2);
    MPI_Intercomm_create_from_groups(local, 0, remote, 0, "both", MPI_INFO_NULL, MPI_ERRORS_RETURN,
                                     &comms[3]);
    for (int i = 3; i >= 0; i--) {
        assert_int_equal(compare_comms(comms[i], comms[0]), i ? MPI_CONGRUENT : MPI_IDENT);
        assert_int_equal(compare_comms(comms[i], WORLD), MPI_UNEQUAL);
        assert_int_equal(get_rank(comms[i]), rank / 2);
        assert_int_equal(get_size(comms[i]), count_congruent_ranks(!other, 2));
        assert_strided_peers(&comms[i], count_congruent_ranks(other, 2), other, 2);
    }
    MPI_Group_free(&local);
    MPI_Group_free(&remote);
}

static void test_intercomm_split(void **)
{
    int rank = get_rank(WORLD), partner = rank ^ 1, other = partner % 2;
    MPI_Comm inter = create_parity_intercomm(), comm;
    MPI_Comm_split(inter, rank / 2, 0, &comm);
    if (partner < get_size(WORLD))
        assert_strided_peers(&comm, 1, partner, 1);
    assert_true(comm == MPI_COMM_NULL);
    MPI_Comm_split(inter, 0, -rank, &comm);
    assert_int_equal(compare_comms(comm, inter), get_size(WORLD) > 2 ? MPI_SIMILAR : MPI_CONGRUENT);
    assert_strided_peers(&comm, count_congruent_ranks(other, 2), get_last_congruent_rank(other, 2),
                         -2);
    MPI_Group first = create_world_range_group(rank % 2, rank % 2, 1);
    MPI_Comm_create(inter, first, &comm);
    if (rank < 2)
        assert_strided_peers(&comm, 1, other, 1);
    assert_true(comm == MPI_COMM_NULL);
    MPI_Comm_create(inter, other ? first : MPI_GROUP_EMPTY, &comm);
    assert_true(comm == MPI_COMM_NULL);
    MPI_Group_free(&first);
    MPI_Comm_disconnect(&inter);
    assert_true(inter == MPI_COMM_NULL);
}

static void test_merge_orders_high_group_last(void **)
{
    int size = get_size(WORLD), expected[16];
    MPI_Comm inter = create_parity_intercomm(), merged;
    for (int round = 0; round < 3; round++) {
        /* In round 2 both groups pass high = true. */
        int first = round % 2, count = count_congruent_ranks(first, 2);
        MPI_Intercomm_merge(inter, round == 2 || get_rank(WORLD) % 2 != first, &merged);
        for (int i = 0; i < size; i++)
            expected[i] = i < count ? first + 2 * i : !first + 2 * (i - count);
        assert_peers(merged, size, expected);
        MPI_Comm_free(&merged);
    }
    MPI_Comm_free(&inter);
}

static int has_attribute(MPI_Comm comm, int key)
{
    void *value;
    int found;
    MPI_Comm_get_attr(comm, key, &value, &found);
    return found;
}

static void test_inheritance_of_errhandler_attributes_and_hints(void **)
{
    const char *hint = "mpi_assert_no_any_tag";
    MPI_Info info = create_info(hint, "true"), used;
    MPI_Comm parent, children[5];
    MPI_Request request;
    MPI_Group group;
    int key;
    MPI_Comm_dup_with_info(WORLD, info, &parent);
    MPI_Comm_get_info(parent, &used);
    assert_info_has(used, hint, "true");
    MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
    MPI_Comm_set_attr(parent, key, &key);
    MPI_Comm_group(parent, &group);
    MPI_Comm_dup(parent, &children[0]);
    MPI_Comm_idup(parent, &children[1], &request);
    MPI_Comm_split(parent, 0, 0, &children[2]);
    MPI_Comm_create(parent, group, &children[3]);
    MPI_Comm_create_group(parent, group, 0, &children[4]);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < 5; i++) {
        assert_int_equal(has_attribute(children[i], key), i < 2);
        assert_fails(MPI_Send(nullptr, 0, MPI_INT, 99, 0, children[i]), MPI_ERR_RANK);
        MPI_Comm_get_info(children[i], &used);
        assert_info_has(used, hint, "false");
        MPI_Comm_set_info(children[i], info);
        MPI_Comm_get_info(children[i], &used);
        assert_info_has(used, hint, "true");
        MPI_Comm_free(&children[i]);
    }
    MPI_Comm_free(&parent);
    MPI_Comm_free_keyval(&key);
    MPI_Group_free(&group);
    MPI_Info_free(&info);
}

static int fail_copy_on_rank_0(MPI_Comm comm, int key, void *extra, void *in, void *out, int *flag)
{
    (void)key, (void)extra, (void)in, (void)out;
    *flag = 0;
    return get_rank(comm) == 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static void test_failed_copy_callback_does_not_hang(void **)
{
    set_errors_return();
    int key, expected = get_rank(WORLD) == 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
    MPI_Comm comms[2];
    MPI_Request request;
    MPI_Comm_create_keyval(fail_copy_on_rank_0, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
    MPI_Comm_set_attr(WORLD, key, nullptr);
    assert_fails(MPI_Comm_dup(WORLD, &comms[0]), expected);
    assert_fails(MPI_Comm_idup(WORLD, &comms[1], &request), expected);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    for (int i = 0; i < 2; i++)
        assert_fails(MPI_Comm_free(&comms[i]), expected ? MPI_ERR_COMM : MPI_SUCCESS);
    MPI_Comm_free_keyval(&key);
}

static void test_invalid_arguments_are_rejected(void **)
{
    set_errors_return();
    int rank = get_rank(WORLD), number;
    MPI_Comm comm = WORLD, inter = create_parity_intercomm();
    MPI_Group all = create_world_range_group(0, 3, 1),
              reversed = create_world_range_group(3, 0, -1);
    assert_fails(MPI_Comm_free(&comm), MPI_ERR_COMM);
    assert_fails(MPI_Comm_split(WORLD, -5, 0, &comm), MPI_ERR_ARG);
    assert_fails(MPI_Comm_split_type(WORLD, 5, 0, MPI_INFO_NULL, &comm), MPI_ERR_ARG);
    assert_fails(MPI_Comm_create(MPI_COMM_SELF, all, &comm), MPI_ERR_GROUP);
    assert_fails(MPI_Comm_create(WORLD, rank ? all : reversed, &comm), MPI_ERR_GROUP);
    assert_fails(MPI_Comm_create_group(MPI_COMM_SELF, all, 0, &comm), MPI_ERR_GROUP);
    assert_fails(MPI_Comm_create_group(WORLD, all, MPI_ANY_TAG, &comm), MPI_ERR_TAG);
    assert_fails(MPI_Comm_create_group(inter, all, 0, &comm), MPI_ERR_COMM);
    assert_fails(MPI_Comm_remote_size(WORLD, &number), MPI_ERR_COMM);
    assert_fails(MPI_Intercomm_merge(WORLD, 0, &comm), MPI_ERR_COMM);
    assert_fails(MPI_Intercomm_create(WORLD, 4, WORLD, 0, 0, &comm), MPI_ERR_RANK);
    /* Only the leader can detect these two errors, and it broadcasts them to its group. */
    assert_fails(MPI_Intercomm_create(WORLD, 0, WORLD, 9, 0, &comm), MPI_ERR_RANK);
    assert_fails(MPI_Intercomm_create(WORLD, 0, WORLD, 1, 0, &comm), MPI_ERR_RANK);
    assert_true(comm == MPI_COMM_NULL);
    MPI_Group_free(&all);
    MPI_Group_free(&reversed);
    MPI_Comm_free(&inter);
}

static void test_incomplete_idup_comm_is_rejected(void **)
{
    set_errors_return();
    MPI_Comm comm;
    MPI_Request request;
    if (get_rank(WORLD) == 1)
        MPI_Recv(nullptr, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_idup(WORLD, &comm, &request);
    if (get_rank(WORLD) == 0) {
        assert_fails(MPI_Barrier(comm), MPI_ERR_COMM);
        MPI_Send(nullptr, 0, MPI_INT, 1, 0, WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    assert_strided_peers(&comm, 2, 0, 1);
}

static void test_disconnect_completes_freed_requests(void **)
{
    static int data[300000];
    int rank = get_rank(WORLD);
    for (int count = 3; count <= 300000; count *= 10) {
        MPI_Comm comm;
        MPI_Request request;
        MPI_Comm_dup(WORLD, &comm);
        for (int i = 0; i < count; i++)
            data[i] = rank == 0 ? count : 0;
        if (rank == 0)
            MPI_Isend(data, count, MPI_INT, 1, 0, comm, &request);
        else
            MPI_Irecv(data, count, MPI_INT, 0, 0, comm, &request);
        MPI_Request_free(&request);
        MPI_Comm_disconnect(&comm);
        for (int i = 0; i < count; i++)
            assert_int_equal(data[i], count);
    }
}

static void test_100000_simultaneous_comms(void **)
{
    enum { COUNT = 100000 };
    static MPI_Comm comms[COUNT];
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < COUNT; i++) {
        if (i % 9973 == 0)
            assert_strided_peers(&comms[i], get_size(WORLD), 0, 1);
        else
            MPI_Comm_free(&comms[i]);
    }
}

static long count_resident_pages(void)
{
    char text[100] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    assert_non_null(fgets(text, sizeof text, file));
    fclose(file);
    return strtol(strchr(text, ' '), nullptr, 10);
}

static void test_create_and_free_leak_no_memory(void **)
{
#ifdef __SANITIZE_ADDRESS__
    skip(); /* the sanitizer's quarantine keeps freed memory resident */
#endif
    long before = 0;
    for (int i = 0; i < 40000; i++) {
        MPI_Comm copy, part;
        MPI_Comm_dup(WORLD, &copy);
        MPI_Comm_split(copy, 0, -get_rank(copy), &part);
        MPI_Comm_free(&copy);
        MPI_Comm_free(&part);
        if (i == 5000)
            before = count_resident_pages();
    }
    assert_true(count_resident_pages() - before < 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_duplicates_have_separate_contexts, MINI_MPI_MANY_SIZES),
        mini_mpi_unit_test(test_idup_completes_after_parent_is_freed, 1, 2, 5),
        mini_mpi_unit_test(test_split_orders_by_key_then_rank, MINI_MPI_MANY_SIZES),
        mini_mpi_unit_test(test_split_type_follows_cpu_binding, 1, 4),
        mini_mpi_unit_test(test_create_from_groups, MINI_MPI_MANY_SIZES),
        mini_mpi_unit_test(test_intercomm_create_and_dup, SEVERAL_SIZES),
        mini_mpi_unit_test(test_intercomm_split, SEVERAL_SIZES),
        mini_mpi_unit_test(test_merge_orders_high_group_last, SEVERAL_SIZES),
        mini_mpi_unit_test(test_inheritance_of_errhandler_attributes_and_hints, 1, 3),
        mini_mpi_unit_test(test_failed_copy_callback_does_not_hang, 3),
        mini_mpi_unit_test(test_invalid_arguments_are_rejected, 4),
        mini_mpi_unit_test(test_incomplete_idup_comm_is_rejected, 2),
        mini_mpi_unit_test(test_disconnect_completes_freed_requests, 2),
        mini_mpi_unit_test(test_100000_simultaneous_comms, 2),
        mini_mpi_unit_test(test_create_and_free_leak_no_memory, 2),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
