/* Scenarios for test_lifecycle.py, selected by argv[1]. Files go in the working directory. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DELAY_US = 150000, REPLACED_END = 32, GUARD_BYTES = 8 << 20 };

static int rank, rank_count;

#define require(condition) require_true(condition, #condition)

static void require_true(bool condition, const char *text)
{
    if (condition)
        return;
    fprintf(stderr, "rank %d: not true: %s\n", rank, text);
    exit(2);
}

static void init_world(void)
{
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
}

static MPI_Comm create_session_world(MPI_Session *session)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "lifecycle", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    MPI_Comm_rank(comm, &rank);
    return comm;
}

/* Barriers */

static void create_marker_late(bool is_writer, const char *name)
{
    if (!is_writer)
        return;
    usleep(DELAY_US);
    require(mkdir(name, 0700) == 0);
}

static void check_markers(void)
{
    const char *rank_text = getenv("MINI_MPI_RANK");
    bool is_writer = rank_text && strcmp(rank_text, "1") == 0;
    create_marker_late(is_writer, "before_init");
    init_world();
    require(access("before_init", F_OK) == 0);
    create_marker_late(is_writer, "before_finalize");
    MPI_Finalize();
    require(access("before_finalize", F_OK) == 0);
}

static void finalize_in_child(void)
{
    init_world();
    pid_t child = rank == 0 ? fork() : -1;
    if (child == 0)
        _exit(MPI_Finalize());
    require(rank != 0 || waitpid(child, nullptr, 0) == child);
    if (rank == 0)
        MPI_Send(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
}

static void skip_init_on_rank_1(void)
{
    MPI_Session session;
    MPI_Comm comm = create_session_world(&session);
    if (rank != 1)
        MPI_Init(nullptr, nullptr);
    MPI_Barrier(comm);
}

/* Windows */

static int exposed;

static MPI_Win expose_rank(MPI_Comm comm)
{
    MPI_Win window;
    exposed = 10 + rank;
    MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, comm, &window);
    return window;
}

static int read_peer(MPI_Win window)
{
    int value = 0, peer = 1 - rank;
    MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, window);
    MPI_Get(&value, 1, MPI_INT, peer, 0, 1, MPI_INT, window);
    MPI_Win_unlock(peer, window);
    return value;
}

static void read_finalizing_rank(void)
{
    init_world();
    MPI_Win window = expose_rank(MPI_COMM_WORLD);
    if (rank == 0) {
        usleep(DELAY_US);
        require(read_peer(window) == 11);
    }
    MPI_Finalize();
    exposed = -1;
}

static void read_exited_rank(void)
{
    MPI_Session session;
    MPI_Win window = expose_rank(create_session_world(&session));
    while (rank == 0 && read_peer(window) == 11)
        usleep(1000);
    MPI_Session_finalize(&session);
}

/* Descriptors */

/* Makes every descriptor from 3 up refer to the file "guard", which the test then compares. */
static void replace_descriptors(void)
{
    closefrom(3);
    int guard = open("guard", O_RDWR);
    require(guard == 3);
    for (int fd = guard + 1; fd < REPLACED_END; fd++)
        require(dup2(guard, fd) == fd);
}

static void check_replaced_descriptors(void)
{
    for (int fd = 3; fd < REPLACED_END; fd++)
        require(lseek(fd, 0, SEEK_CUR) == 0 && fcntl(fd, F_GETFD) == 0);
}

static void use_new_segments(void)
{
    int *values, count = GUARD_BYTES / 4 / sizeof *values;
    MPI_Alloc_mem(GUARD_BYTES / 4, MPI_INFO_NULL, &values);
    for (int i = 0; i < count; i++)
        values[i] = i;
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++)
        require(values[i] == i * rank_count);
    MPI_Free_mem(values);
}

static MPI_File open_output(void)
{
    MPI_File file;
    MPI_File_open(MPI_COMM_SELF, "output", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    return file;
}

static void write_nonblocking(void)
{
    static char data[GUARD_BYTES];
    MPI_File file = open_output();
    MPI_Request request;
    MPI_File_iwrite(file, data, sizeof data, MPI_CHAR, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void run_with_replaced_descriptors(const char *subsystem)
{
    if (strcmp(subsystem, "init") == 0)
        replace_descriptors();
    init_world();
    MPI_File file = strcmp(subsystem, "file") == 0 ? open_output() : MPI_FILE_NULL;
    if (strcmp(subsystem, "fork") == 0)
        use_new_segments();
    if (strcmp(subsystem, "io_uring") == 0) {
        open_output(); /* the io_uring closes with the last file */
        write_nonblocking();
    }
    if (strcmp(subsystem, "init") != 0)
        replace_descriptors();

    if (strcmp(subsystem, "init") == 0 || strcmp(subsystem, "arena") == 0)
        use_new_segments();
    if (file != MPI_FILE_NULL)
        MPI_File_write(file, "data", 4, MPI_CHAR, MPI_STATUS_IGNORE);
    if (strcmp(subsystem, "fork") == 0 && fork() == 0)
        _exit(0);
    if (strcmp(subsystem, "io_uring") == 0)
        write_nonblocking();
    MPI_Finalize();
    check_replaced_descriptors();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"markers", check_markers},
                     {"finalize-in-child", finalize_in_child},
                     {"skip-init", skip_init_on_rank_1},
                     {"read-finalizing", read_finalizing_rank},
                     {"read-exited", read_exited_rank}};
    if (argc == 3 && strcmp(argv[1], "replace") == 0) {
        run_with_replaced_descriptors(argv[2]);
        return 0;
    }
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    return 2;
}
