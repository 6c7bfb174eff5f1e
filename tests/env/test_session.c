/* Sessions, and concurrent communicator creation from several threads. */
#include <pthread.h>

#include "tests/support/ranks.h"

static MPI_Session open_session(void)
{
    MPI_Session session;
    assert_int_equal(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session), MPI_SUCCESS);
    return session;
}

static MPI_Comm create_pset_comm(MPI_Session session, const char *pset_name, const char *tag)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, pset_name, &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&group);
    return comm;
}

/* Frees `comm`. */
static void assert_allreduce_sum(MPI_Comm comm, int value)
{
    int sum = 0;
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
    assert_int_equal(sum, value * get_size(comm));
    MPI_Comm_free(&comm);
}

static void *cycle_sessions(void *unused)
{
    for (int round = 0; round < 200; round++) {
        MPI_Info info = create_info("thread_level", "MPI_THREAD_MULTIPLE");
        MPI_Session session;
        MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Info_free(&info);
        MPI_Session_get_info(session, &info);
        assert_info_has(info, "thread_level", "MPI_THREAD_MULTIPLE");
        MPI_Session_finalize(&session);
    }
    return unused;
}

static void check_comm_of_finalized_session(void)
{
    MPI_Session session = open_session();
    MPI_Comm stale = create_pset_comm(session, "mpi://WORLD", "stale");
    MPI_Session_finalize(&session);
    session = open_session();
    assert_fails(MPI_Barrier(stale), MPI_ERR_COMM);
    MPI_Comm_free(&stale);
    MPI_Session_finalize(&session);
}

static int count_environment_keys(void)
{
    MPI_Info info;
    int key_count;
    MPI_Info_create_env(0, nullptr, &info);
    MPI_Info_get_nkeys(info, &key_count);
    MPI_Info_free(&info);
    return key_count;
}

/* Runs under mpiexec, because a rank of mini_mpi_run always holds a runtime reference. */
static int check_runtime_restarts(int rank_count)
{
    int key_count = count_environment_keys();
    pthread_t thread;
    pthread_create(&thread, nullptr, cycle_sessions, nullptr);
    cycle_sessions(nullptr);
    pthread_join(thread, nullptr);
    check_comm_of_finalized_session();
    assert_int_equal(count_environment_keys(), key_count);
    for (int round = 0; round < 30; round++) {
        MPI_Session first = open_session(), second = open_session();
        MPI_Comm world = create_pset_comm(second, "mpi://WORLD", "round");
        int rank = get_rank(world);
        assert_int_equal(get_size(world), rank_count);
        MPI_Session_finalize(&first);
        assert_allreduce_sum(world, round);
        MPI_Session_finalize(&second);
        /* Processes may open different numbers of sessions. */
        if (rank == round % rank_count) {
            MPI_Session local_session = open_session();
            assert_allreduce_sum(create_pset_comm(local_session, "mpi://SELF", "alone"), round);
            MPI_Session_finalize(&local_session);
        }
        if (round == 15) {
            MPI_Init(nullptr, nullptr);
            MPI_Barrier(MPI_COMM_WORLD);
            MPI_Finalize();
        }
    }
    return 0;
}

static void test_runtime_restarts_after_last_session(void **)
{
    for (int rank_count = 1; rank_count <= 5; rank_count += 2) {
        char command[200];
        snprintf(command, sizeof command,
                 "CMOCKA_TEST_ABORT=1 \"$MINI_MPI_TEST_BUILD/bin/mpiexec\" -n %d "
                 "\"$MINI_MPI_TEST_BUILD/tests/env/test_session\" %d",
                 rank_count, rank_count);
        assert_int_equal(system(command), 0); /* NOLINT(bugprone-command-processor) */
    }
}

static void test_process_sets_are_listed(void **)
{
    MPI_Session session = open_session();
    MPI_Info info;
    MPI_Group group;
    char name[8];
    int count, length = 0;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    assert_int_equal(count, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, nullptr);
    assert_int_equal(length, sizeof "mpi://WORLD");
    length = sizeof name;
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &length, name);
    assert_string_equal(name, "mpi://S");
    MPI_Session_get_pset_info(session, "mpi://WORLD", &info);
    assert_info_has(info, "mpi_size", "3");
    MPI_Session_get_info(session, &info);
    assert_info_has(info, "thread_level", "MPI_THREAD_MULTIPLE");

    MPI_Comm world = create_pset_comm(session, "mpi://WORLD", ""), self_comm;
    info = create_info("mpi_pset_name", "mpi://SELF");
    MPI_Comm_split_type(world, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &self_comm);
    assert_strided_peers(&self_comm, 1, get_rank(world), 1);
    MPI_Comm_free(&world);

    assert_fails(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 2, &length, name), MPI_ERR_ARG);
    assert_fails(MPI_Group_from_session_pset(session, "mpi://MARS", &group), MPI_ERR_ARG);
    MPI_Session_finalize(&session);
    MPI_Info_set(info, "thread_level", "many");
    assert_fails(MPI_Session_init(info, MPI_ERRORS_RETURN, &session), MPI_ERR_INFO_VALUE);
    MPI_Info_free(&info);
}

static void test_session_buffer_serves_derived_comms(void **)
{
    set_errors_return();
    MPI_Session session = open_session();
    MPI_Comm parent = create_pset_comm(session, "mpi://SELF", "buffered"), child;
    MPI_Comm_split(parent, 0, 0, &child);
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    int value = 0;
    assert_fails(MPI_Bsend(INTS(1), 1, MPI_INT, 0, 0, MPI_COMM_SELF), MPI_ERR_BUFFER);
    assert_int_equal(MPI_Bsend(INTS(2), 1, MPI_INT, 0, 0, child), MPI_SUCCESS);
    MPI_Recv(&value, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
    assert_int_equal(value, 2);
    MPI_Comm_free(&parent);
    MPI_Comm_free(&child);
    MPI_Session_finalize(&session);
}

struct worker {
    pthread_t thread;
    MPI_Session session;
    MPI_Comm parent;
    int index;
};

static void *create_communicators(void *argument)
{
    const struct worker *worker = argument;
    char tag[] = {(char)('a' + worker->index), 0};
    MPI_Group reversed_group = create_world_range_group(get_size(MPI_COMM_WORLD) - 1, 0, -1);
    for (int round = 0; round < 20; round++) {
        MPI_Comm comms[4];
        MPI_Request request;
        MPI_Comm_idup(worker->parent, &comms[0], &request);
        MPI_Comm_split(worker->parent, get_rank(worker->parent) % 2, 0, &comms[1]);
        MPI_Comm_create_group(MPI_COMM_WORLD, reversed_group, worker->index, &comms[2]);
        comms[3] = create_pset_comm(worker->session, "mpi://WORLD", tag);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < 4; i++)
            assert_allreduce_sum(comms[i], 4 * worker->index + i);
    }
    MPI_Group_free(&reversed_group);
    return nullptr;
}

static void test_threads_create_comms_concurrently(void **)
{
    MPI_Session session = open_session();
    struct worker workers[3];
    for (int i = 0; i < 3; i++) {
        workers[i] = (struct worker){.session = session, .index = i};
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].parent);
        pthread_create(&workers[i].thread, nullptr, create_communicators, &workers[i]);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(workers[i].thread, nullptr);
        MPI_Comm_free(&workers[i].parent);
    }
    MPI_Session_finalize(&session);
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return check_runtime_restarts((int)strtol(argv[1], nullptr, 10));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_runtime_restarts_after_last_session),
        mini_mpi_unit_test(test_process_sets_are_listed, 3),
        mini_mpi_unit_test(test_session_buffer_serves_derived_comms, 1),
        mini_mpi_unit_test(test_threads_create_comms_concurrently, 1, 2, 5),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
