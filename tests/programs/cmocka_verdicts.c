/* One table of test bodies, run alone, or on ranks if argv[1] is "ranks". argv[2] is a filter. */
#include "mini_mpi_cmocka.h"

static int on_ranks;

/* The faults below happen on one rank only. */
static int is_last_rank(void)
{
    int rank = 0, size = 1;
    if (on_ranks) {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &size);
    }
    return rank == size - 1;
}

static int get_mock_value(void)
{
    function_called();
    return mock_type(int);
}

static void set_limit(const char *name)
{
    check_expected_ptr(name);
}

static void passes_with_mocks(void)
{
    expect_function_call(get_mock_value);
    will_return(get_mock_value, 5);
    assert_int_equal(get_mock_value(), 5);
    expect_string(set_limit, name, "depth");
    set_limit("depth");
    test_free(test_malloc(8));
}

static void passes_with_optional_value(void)
{
    will_return_maybe(get_mock_value, 5);
}

static void fails_assertion(void)
{
    assert_false(is_last_rank());
}

static void fails_unused_value(void)
{
    if (is_last_rank())
        will_return(get_mock_value, 5);
}

static void fails_missing_value(void)
{
    if (is_last_rank()) {
        expect_function_call(get_mock_value);
        get_mock_value();
    }
}

static void fails_missing_call(void)
{
    if (is_last_rank())
        expect_function_call(get_mock_value);
}

static void fails_unchecked_parameter(void)
{
    if (is_last_rank())
        expect_string(set_limit, name, "depth");
}

static void fails_leak(void)
{
    if (is_last_rank())
        assert_non_null(test_malloc(8));
}

static void fails_crash(void)
{
    if (is_last_rank())
        raise(SIGSEGV);
}

static void fails_after_other_ranks_skip(void)
{
    if (!is_last_rank())
        skip();
    /* 50 ms, in which a skip that ended the job would do so. */
    for (double start = on_ranks ? MPI_Wtime() : 0; on_ranks && MPI_Wtime() < start + 0.05;) {
    }
    fail();
}

static void fails_leak_after_other_ranks_skip(void)
{
    if (!is_last_rank())
        skip();
    fails_leak();
}

static void skips_everywhere(void)
{
    skip();
}

static void skips_on_one_rank(void)
{
    if (is_last_rank())
        skip();
}

static void skips_before_barrier(void)
{
    skips_on_one_rank();
    MPI_Barrier(MPI_COMM_WORLD);
}

static void skips_before_broadcast(void)
{
    int value = 0;
    skips_on_one_rank();
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

static void skips_with_pending_request(void)
{
    static int value;
    static MPI_Request request;
    if (on_ranks)
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    skip();
}

#ifdef stop
static void passes_by_stop(void)
{
    stop();
    fail();
}

static void fails_unused_value_at_stop(void)
{
    fails_unused_value();
    stop();
}
#endif

static void call_body(void **state)
{
    (**(void (**)(void))*state)();
}

static void run_body(void **state)
{
    if (on_ranks)
        assert_on_ranks(call_body, state, 3);
    else
        call_body(state);
}

#define TEST(body)                                                                                 \
    {                                                                                              \
        #body, run_body, NULL, NULL, (void (*[])(void))                                            \
        {                                                                                          \
            body                                                                                   \
        }                                                                                          \
    }

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(passes_with_mocks),
        TEST(passes_with_optional_value),
        TEST(fails_assertion),
        TEST(fails_unused_value),
        TEST(fails_missing_value),
        TEST(fails_missing_call),
        TEST(fails_unchecked_parameter),
        TEST(fails_leak),
        TEST(fails_crash),
        TEST(fails_after_other_ranks_skip),
        TEST(fails_leak_after_other_ranks_skip),
        TEST(skips_everywhere),
        TEST(skips_on_one_rank),
        TEST(skips_before_barrier),
        TEST(skips_before_broadcast),
        TEST(skips_with_pending_request),
#ifdef stop
        TEST(passes_by_stop),
        TEST(fails_unused_value_at_stop),
#endif
    };
    on_ranks = argc > 1 && strcmp(argv[1], "ranks") == 0;
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
