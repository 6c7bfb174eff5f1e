#include "shm/launch/explore.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shm/job/settings.h"

void set_shuffle_seed(int64_t seed)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, seed);
    set_environment_variable("MINI_MPI_SHUFFLE", text);
    settings.shuffle = seed;
}

void explore_seeds(void)
{
    /* A nested job that a rank starts must not be explored too. */
    unsetenv("MINI_MPI_EXPLORE");
    signal(SIGCHLD, SIG_DFL);
    pid_t parent_pid = getpid();
    off_t input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    for (int64_t seed = max(settings.shuffle, 1), end = seed + settings.explore; seed < end;
         seed++) {
        if (input_start >= 0)
            lseek(STDIN_FILENO, input_start, SEEK_SET);
        pid_t child_pid = fork();
        if (child_pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            if (getppid() != parent_pid)
                _exit(1);
            set_shuffle_seed(seed);
            return;
        }
        int wait_status;
        if (child_pid < 0 || waitpid(child_pid, &wait_status, 0) < 0)
            die("cannot run the job with seed %" PRId64 ": %s", seed, strerror(errno));
        if (wait_status != 0)
            _exit(WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status));
    }
    _exit(0);
}
