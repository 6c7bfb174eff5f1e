/* A job is terminated only if nothing can wake its threads. Detection scales to many threads. */
#include <linux/futex.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/diagnosis.h"
#include "tests/support/threads.h"

/* Exceeds the latency of deadlock detection. */
enum { DELAY_US = 800000 };

static const struct mini_mpi_options default_options;
static MPI_Comm endpoint;
static sem_t semaphore;

static void create_endpoint(void)
{
    init_thread_multiple();
    MPIX_Comm_create_endpoints(MPI_COMM_SELF, 1, MPI_INFO_NULL, &endpoint);
    sem_init(&semaphore, 0, 0);
}

static void *receive_message(void *comm)
{
    MPI_Recv(nullptr, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    return nullptr;
}

static pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    assert_int_equal(pthread_create(&thread, &attributes, function, argument), 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

static int release_receiver(pthread_t receiver)
{
    MPI_Send(nullptr, 0, MPI_INT, 0, 0, endpoint);
    pthread_join(receiver, nullptr);
    return MPI_Comm_free(&endpoint);
}

static void *send_after_delay(void *)
{
    usleep(DELAY_US);
    MPI_Send(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    return nullptr;
}

static int run_with_thread_name(void *name)
{
    init_thread_multiple();
    prctl(PR_SET_NAME, name);
    pthread_t sender = start_thread(send_after_delay, nullptr);
    receive_message(MPI_COMM_SELF);
    return pthread_join(sender, nullptr);
}

static void test_thread_names_are_ignored(void **)
{
    assert_job_passes(1, run_with_thread_name, "mini_mpi", default_options);
    assert_job_passes(1, run_with_thread_name, "iou-solver", default_options);
}

static void post_semaphore(int)
{
    sem_post(&semaphore);
}

static void install_signal_handler(int signal_number)
{
    sigaction(signal_number, &(struct sigaction){.sa_handler = post_semaphore}, nullptr);
}

/* A child process sends the signal after the report appears in the redirected stderr. */
static int wait_for_signal(void *signal_number)
{
    FILE *stderr_capture = tmpfile();
    dup2(fileno(stderr_capture), STDERR_FILENO);
    install_signal_handler(*(int *)signal_number);
    if (fork() == 0) {
        for (struct stat status; fstat(STDERR_FILENO, &status) == 0 && status.st_size == 0;)
            usleep(10000);
        usleep(DELAY_US / 2);
        _exit(kill(getppid(), *(int *)signal_number));
    }
    create_endpoint();
    pthread_t receiver = start_thread(receive_message, endpoint);
    while (sem_wait(&semaphore) != 0) {
    }
    char text[4096] = "";
    mini_mpi_hand_back(text, pread(STDERR_FILENO, text, sizeof text - 1, 0) + 1);
    return release_receiver(receiver);
}

static void test_signal_handler_gets_one_report_and_job_continues(void **)
{
    int signal_numbers[] = {SIGUSR1, SIGINT};
    for (int i = 0; i < 2; i++) {
        struct mini_mpi_result result =
            run_and_capture(1, wait_for_signal, &signal_numbers[i], default_options);
        assert_string_equal(result.report, "");
        const char *stderr_capture = result.by_rank[0].data.bytes;
        assert_report_contains(stderr_capture, "possible deadlock", "rank 0 handles signal",
                               strsignal(signal_numbers[i]), "endpoint 0 in MPI_Recv");
        assert_null(strstr(strstr(stderr_capture, "MPI_Recv"), "possible deadlock"));
        mini_mpi_result_free(&result);
    }
}

/* futex_word contains a thread ID, like the futex of pthread_join. */
static int wait_on_shared_futex(void *)
{
    _Atomic pid_t *futex_word = mmap(nullptr, sizeof *futex_word, PROT_READ | PROT_WRITE,
                                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *futex_word = gettid();
    if (fork() == 0) {
        usleep(DELAY_US);
        *futex_word = 0;
        _exit(syscall(SYS_futex, futex_word, FUTEX_WAKE, 1) < 0);
    }
    create_endpoint();
    pthread_t receiver = start_thread(receive_message, endpoint);
    while (*futex_word)
        syscall(SYS_futex, futex_word, FUTEX_WAIT, gettid(), nullptr);
    return release_receiver(receiver);
}

static void test_another_process_can_wake_a_shared_futex(void **)
{
    assert_job_passes(1, wait_on_shared_futex, nullptr, default_options);
}

static int join_with_alarm_handler(void *)
{
    create_endpoint();
    install_signal_handler(SIGALRM);
    return pthread_join(start_thread(receive_message, endpoint), nullptr);
}

static int wait_with_runtime_handlers(void *)
{
    const int signal_numbers[] = {SIGINT, SIGQUIT, SIGILL,  SIGABRT, SIGFPE, SIGSEGV,
                                  SIGBUS, SIGSYS,  SIGTRAP, SIGXCPU, SIGXFSZ};
    pthread_barrier_t barrier;
    create_endpoint();
    for (size_t i = 0; i < sizeof signal_numbers / sizeof *signal_numbers; i++)
        install_signal_handler(signal_numbers[i]);
    start_thread(receive_message, endpoint);
    pthread_barrier_init(&barrier, nullptr, 2);
    return pthread_barrier_wait(&barrier);
}

static void test_handlers_that_wake_nothing_leave_deadlock_certain(void **)
{
    assert_deadlocks(1, join_with_alarm_handler, "endpoint 0 in MPI_Recv");
    assert_deadlocks(1, wait_with_runtime_handlers, "endpoint 0 in MPI_Recv");
}

/* If each thread examined all others, one round of checks would outlast the job's timeout. */
static int block_many_threads(void *)
{
    enum { THREAD_COUNT = 2000 };
    init_thread_multiple();
    for (int i = 0; i < THREAD_COUNT; i++)
        start_thread(receive_message, MPI_COMM_SELF);
    usleep(DELAY_US);
    for (int i = 0; i < 20; i++) {
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
        usleep(10000);
    }
    MPI_Recv(nullptr, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return 0;
}

static void test_blocked_threads_do_not_starve_their_rank(void **)
{
    assert_deadlocks(1, block_many_threads, "another thread: MPI_Recv");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_thread_names_are_ignored),
        cmocka_unit_test(test_signal_handler_gets_one_report_and_job_continues),
        cmocka_unit_test(test_another_process_can_wake_a_shared_futex),
        cmocka_unit_test(test_handlers_that_wake_nothing_leave_deadlock_certain),
        cmocka_unit_test(test_blocked_threads_do_not_starve_their_rank),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
