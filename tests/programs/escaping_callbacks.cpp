// Callbacks that exit by an exception or longjmp. Arguments: throw|longjmp single|multiple|endpoint
// and optionally "collective". After each exit, another thread must be able to call MPI.
#include <mini_mpi.h>

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

#define REQUIRE(condition) ((condition) ? void() : report_failure(__LINE__))

static bool use_longjmp, escaping;
static int thread_level, delete_count;
static std::jmp_buf *jump_target;
static MPI_Comm comm;

static void report_failure(int line)
{
    std::fprintf(stderr, "failed at line %d\n", line);
    std::_Exit(1);
}

static int escape_callback()
{
    if (escaping && use_longjmp)
        std::longjmp(*jump_target, 1);
    if (escaping)
        throw 1;
    return MPI_SUCCESS;
}

template <typename Call> static void require_escape(Call call)
{
    std::jmp_buf target, *outer_target = jump_target;
    bool was_escaping = escaping;
    jump_target = &target;
    escaping = true;
    try {
        if (!setjmp(target)) {
            call();
            report_failure(__LINE__);
        }
    } catch (int) {
    }
    escaping = was_escaping;
    jump_target = outer_target;
}

static void use_library()
{
    MPI_Comm copy;
    REQUIRE(MPI_Barrier(comm) == MPI_SUCCESS);
    REQUIRE(MPI_Comm_dup(MPI_COMM_SELF, &copy) == MPI_SUCCESS);
    REQUIRE(MPI_Comm_free(&copy) == MPI_SUCCESS);
}

template <typename Call> static void check_escape(Call call)
{
    // Both with the mutex and, after many calls from one thread, with the biased lock.
    for (int call_count : {0, 2000}) {
        for (int i = 0, flag; i < call_count; i++)
            MPI_Iprobe(0, 0, comm, &flag, MPI_STATUS_IGNORE);
        require_escape(call);
        if (thread_level == MPI_THREAD_MULTIPLE)
            std::thread(use_library).join();
        use_library();
    }
}

static void send_to_invalid_rank()
{
    MPI_Send(nullptr, 0, MPI_INT, 99, 0, comm);
}

static void handle_error(MPI_Comm *, int *, ...)
{
    escape_callback();
}

static void check_error_handler()
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(handle_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    check_escape(send_to_invalid_rank);
    check_escape([] { MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER); });
    check_escape([] {
        int sent[2] = {}, received;
        MPI_Request request;
        MPI_Irecv(&received, 1, MPI_INT, 0, 1, comm, &request);
        MPI_Send(sent, 2, MPI_INT, 0, 1, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    });
}

static void check_attribute(MPI_Comm_delete_attr_function *delete_function)
{
    int key, found;
    void *value;
    MPI_Comm_create_keyval(
        [](MPI_Comm, int, void *, void *, void *, int *) { return escape_callback(); },
        delete_function, &key, nullptr);
    MPI_Comm_set_attr(comm, key, nullptr);
    check_escape([] {
        MPI_Comm copy;
        MPI_Comm_dup(comm, &copy);
    });
    check_escape([key] { MPI_Comm_delete_attr(comm, key); });
    delete_count = 0;
    MPI_Comm_delete_attr(comm, key);
    MPI_Comm_get_attr(comm, key, &value, &found);
    REQUIRE(delete_count == 1 && !found);
    MPI_Comm_free_keyval(&key);
}

static void check_attributes()
{
    check_attribute([](MPI_Comm, int, void *, void *) {
        delete_count++;
        return escape_callback();
    });
    // An escape that the outer callback catches, then one that leaves both calls.
    check_attribute([](MPI_Comm, int, void *, void *) {
        delete_count++;
        require_escape(send_to_invalid_rank);
        send_to_invalid_rank();
        return int{MPI_SUCCESS};
    });
}

static void check_generalized_request()
{
    MPI_Request request;
    MPI_Grequest_start([](void *, MPI_Status *) { return escape_callback(); },
                       [](void *) { return escape_callback(); },
                       [](void *, int) { return escape_callback(); }, nullptr, &request);
    check_escape([&] { MPI_Cancel(&request); });
    MPI_Grequest_complete(request);
    check_escape([&] { MPI_Wait(&request, MPI_STATUS_IGNORE); });
    check_escape([&] { MPI_Request_free(&request); });
    REQUIRE(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && request == MPI_REQUEST_NULL);
}

static void check_operation(bool collective)
{
    MPI_Op op;
    int in = 0, out = 0;
    MPI_Op_create([](void *, void *, int *, MPI_Datatype *) { escape_callback(); }, true, &op);
    check_escape([&] { MPI_Reduce_local(&in, &out, 1, MPI_INT, op); });
    if (collective)
        require_escape([&] {
            MPI_Allreduce(&in, &out, 1, MPI_INT, op, MPI_COMM_WORLD);
            MPI_Barrier(MPI_COMM_WORLD);
        });
    MPI_Op_free(&op);
}

int main(int argc, char **argv)
{
    std::string_view mode = argv[2];
    use_longjmp = std::string_view(argv[1]) == "longjmp";
    MPI_Init_thread(&argc, &argv, mode == "single" ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE,
                    &thread_level);
    if (mode == "endpoint")
        MPIX_Comm_create_endpoints(MPI_COMM_SELF, 1, MPI_INFO_NULL, &comm);
    else
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
    check_error_handler();
    check_attributes();
    check_generalized_request();
    check_operation(argc > 3);
    REQUIRE(MPI_Comm_free(&comm) == MPI_SUCCESS);
    return MPI_Finalize();
}
