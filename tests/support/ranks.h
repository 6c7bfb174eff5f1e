/* Helpers for tests that run on several ranks. */
#pragma once

#include "tests/support/errors.h"

static inline int get_rank(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int get_world_rank(void)
{
    return get_rank(MPI_COMM_WORLD);
}

static inline int get_size(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

#define assert_fails(call, error_class) assert_int_equal(call, error_class)

#define INTS(...) ((int[]){__VA_ARGS__})

static inline MPI_Info create_info(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

/* Frees `info`. */
static inline void assert_info_has(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL];
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    assert_true(found);
    assert_string_equal(value, expected);
    MPI_Info_free(&info);
}

/* Asserts that the peers of `comm` are the world ranks `expected`, by its group and by messages. */
static inline void assert_peers(MPI_Comm comm, int count, const int *expected)
{
    int is_intercomm, size, world_rank = get_rank(MPI_COMM_WORLD);
    MPI_Group world, peers;
    MPI_Comm_test_inter(comm, &is_intercomm);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    (is_intercomm ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &peers);
    MPI_Group_size(peers, &size);
    assert_int_equal(size, count);
    int gathered[64];
    MPI_Allgather(&world_rank, 1, MPI_INT, gathered, 1, MPI_INT, comm);
    for (int rank = 0; rank < count; rank++)
        MPI_Send(&world_rank, 1, MPI_INT, rank, 0, comm);
    for (int rank = 0; rank < count; rank++) {
        int translated, received;
        MPI_Group_translate_ranks(peers, 1, &rank, world, &translated);
        MPI_Recv(&received, 1, MPI_INT, rank, 0, comm, MPI_STATUS_IGNORE);
        assert_int_equal(translated, expected[rank]);
        assert_int_equal(received, expected[rank]);
        assert_int_equal(gathered[rank], expected[rank]);
    }
    MPI_Group_free(&world);
    MPI_Group_free(&peers);
}

/* assert_peers for the `count` world ranks first, first + step, ... Frees *comm. */
static inline void assert_strided_peers(MPI_Comm *comm, int count, int first, int step)
{
    int expected[64] = {};
    for (int i = 0; i < count; i++)
        expected[i] = first + i * step;
    assert_peers(*comm, count, expected);
    MPI_Comm_free(comm);
    assert_true(*comm == MPI_COMM_NULL);
}

/* The group of the world ranks first, first + step, ..., up to `last`. */
static inline MPI_Group create_world_range_group(int first, int last, int step)
{
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{first, last, step}}, &group);
    MPI_Group_free(&world);
    return group;
}
