/* Counts the calls to `advance`, on an endpoint in which only progress_queue is initialized. */
#include <setjmp.h>
#include <stdarg.h>

#include "libmini_mpi/progress/request.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

static struct request *child;
static int advance_count;

static bool advance_parent(struct request *parent)
{
    advance_count++;
    if (request_await_child(parent, child))
        return false;
    request_complete(parent);
    return true;
}

static void test_parent_is_not_polled_until_child_completes(void **)
{
    static const struct request_class inert, composite = {.advance = advance_parent};
    list_init(&main_endpoint.progress_queue);
    child = request_create(&inert, sizeof *child, &main_endpoint, nullptr);
    struct request *parent = request_create(&composite, sizeof *parent, &main_endpoint, nullptr);
    request_schedule(parent);
    for (int poll = 0; poll < 10; poll++)
        assert_false(endpoint_advance_requests(&main_endpoint, false));
    assert_int_equal(advance_count, 1);

    request_complete(child);
    assert_true(endpoint_advance_requests(&main_endpoint, false));
    assert_false(request_is_pending(parent));
    object_release(&parent->object);
    object_release(&child->object);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parent_is_not_polled_until_child_completes)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
