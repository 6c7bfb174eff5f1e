/* Runs a command as a strict container would: some system calls fail, and a socket is fatal. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FILTER_RULE(call, action)                                                                  \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "usage: deny_syscalls ERRNO [mbind] COMMAND...\n");
        return 2;
    }
    unsigned deny_action = SECCOMP_RET_ERRNO | strtoul(argv[1], nullptr, 10);
    bool only_mbind = strcmp(argv[2], "mbind") == 0;
    unsigned other_action = only_mbind ? SECCOMP_RET_ALLOW : deny_action;
    char **command = argv + 2 + only_mbind;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        FILTER_RULE(SYS_socket, SECCOMP_RET_KILL_PROCESS),
        FILTER_RULE(SYS_socketpair, SECCOMP_RET_KILL_PROCESS),
        FILTER_RULE(SYS_mbind, deny_action),
        FILTER_RULE(SYS_get_mempolicy, other_action),
        FILTER_RULE(SYS_sched_setaffinity, other_action),
        FILTER_RULE(SYS_process_vm_readv, other_action),
        FILTER_RULE(SYS_process_vm_writev, other_action),
        FILTER_RULE(SYS_io_uring_setup, other_action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execvp(*command, command);
    perror("deny_syscalls");
    return 2;
}
