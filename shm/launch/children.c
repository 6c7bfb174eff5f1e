/* The supervisor's children, as /proc lists them. */
#include "shm/launch/children.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Children that predate the job, such as the `tee` of `mpiexec ... > >(tee log)`. */
static pid_t *inherited_children;
static int inherited_child_count;

static bool for_each_child(bool (*visit)(pid_t))
{
    bool any_matched = false;
    FILE *list = fopen("/proc/thread-self/children", "re");
    if (!list)
        return false;
    for (pid_t pid; fscanf(list, "%d", &pid) == 1;)
        any_matched |= visit(pid);
    fclose(list);
    return any_matched;
}

static bool record_inherited_child(pid_t pid)
{
    inherited_children =
        reallocate(inherited_children, inherited_child_count + 1, sizeof *inherited_children);
    inherited_children[inherited_child_count++] = pid;
    return true;
}

static bool kill_unless_inherited(pid_t pid)
{
    for (int i = 0; i < inherited_child_count; i++)
        if (inherited_children[i] == pid)
            return false;
    /* waitid verifies that `pid` is a child: /proc may belong to another PID namespace. */
    siginfo_t info;
    return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && kill(pid, SIGKILL) == 0;
}

void children_adopt(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    siginfo_t info;
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
        for_each_child(record_inherited_child);
}

bool children_kill(void)
{
    return for_each_child(kill_unless_inherited);
}
