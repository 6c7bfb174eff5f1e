/* The info keys mpi_memory_alloc_kinds and mpi_assert_memory_alloc_kinds. */
#include "tests/io/files.h"

static const char KINDS_KEY[] = "mpi_memory_alloc_kinds";
static const char ASSERTION_KEY[] = "mpi_assert_memory_alloc_kinds";
static const char LAUNCH_REQUEST[] = "cuda:device,mpi:alloc_mem";

/* `expected` is null for an absent key. Frees `info`. */
static void assert_hint(MPI_Info info, const char *key, const char *expected)
{
    int found;
    MPI_Info_get_string(info, key, &(int){0}, nullptr, &found);
    assert_int_equal(found, expected != nullptr);
    expected ? assert_info_has(info, key, expected) : (void)MPI_Info_free(&info);
}

/* Checks a communicator, a window and a file that are derived from `parent` with `hints`. */
static void check_derived_objects(MPI_Comm parent, MPI_Info hints, const char *key,
                                  const char *expected)
{
    MPI_Comm comm;
    MPI_Win win;
    MPI_File file;
    MPI_Info info;
    MPI_Comm_dup_with_info(parent, hints, &comm);
    MPI_Comm_get_info(comm, &info);
    assert_hint(info, key, expected);
    MPI_Comm_free(&comm);
    MPI_Win_create_dynamic(hints, parent, &win);
    MPI_Win_get_info(win, &info);
    assert_hint(info, key, expected);
    MPI_Win_free(&win);
    assert_ok(MPI_File_open(parent, "scratch", SCRATCH_MODE, hints, &file));
    MPI_File_get_info(file, &info);
    assert_hint(info, key, expected);
    assert_ok(MPI_File_close(&file));
}

/* `request` may be null. */
static void check_session(const char *request, const char *expected)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info info = create_info(request ? KINDS_KEY : "unrelated", request ? request : "");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    assert_hint(info, KINDS_KEY, expected);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "kinds", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    check_derived_objects(comm, MPI_INFO_NULL, KINDS_KEY, expected);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static void test_session_reports_supported_requests(void **)
{
    check_session(nullptr, "mpi,system");
    check_session("", "mpi,system");
    check_session("system,mpi:win_allocate:alloc_mem", "mpi,system,mpi:win_allocate:alloc_mem");
    check_session("rocm, mpi:win_allocate_shared,mpi:win,mpi:,mpich,system:x",
                  "mpi,system,mpi:win_allocate_shared");
    check_derived_objects(MPI_COMM_WORLD, MPI_INFO_NULL, KINDS_KEY, "mpi,system");
}

static void test_assertion_is_reported_only_if_supported(void **)
{
    check_derived_objects(MPI_COMM_WORLD, MPI_INFO_NULL, ASSERTION_KEY, nullptr);
    MPI_Info hints = create_info(ASSERTION_KEY, "system,mpi:alloc_mem");
    check_derived_objects(MPI_COMM_WORLD, hints, ASSERTION_KEY, "system,mpi:alloc_mem");
    MPI_Info_set(hints, ASSERTION_KEY, "system,cuda:device");
    check_derived_objects(MPI_COMM_WORLD, hints, ASSERTION_KEY, nullptr);
    MPI_Info_free(&hints);
}

static void check_launch_request(void **)
{
    MPI_Info info;
    MPI_Info_dup(MPI_INFO_ENV, &info);
    assert_hint(info, KINDS_KEY, LAUNCH_REQUEST);
    MPI_Comm_get_info(MPI_COMM_SELF, &info);
    assert_hint(info, KINDS_KEY, "mpi,system,mpi:alloc_mem");
    check_derived_objects(MPI_COMM_WORLD, MPI_INFO_NULL, KINDS_KEY, "mpi,system,mpi:alloc_mem");
    check_session(nullptr, "mpi,system,mpi:alloc_mem");
    check_session("mpi:win_allocate", "mpi,system,mpi:win_allocate");
}

static void test_launch_request_is_default(void **)
{
    setenv("MINI_MPI_MPI_MEMORY_ALLOC_KINDS", LAUNCH_REQUEST, 1);
    assert_on_ranks(check_launch_request, nullptr, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        mini_mpi_unit_test(test_session_reports_supported_requests, 2),
        mini_mpi_unit_test(test_assertion_is_reported_only_if_supported, 2),
        cmocka_unit_test(test_launch_request_is_default),
    };
    return cmocka_run_group_tests(tests, enter_scratch_directory, leave_scratch_directory);
}
