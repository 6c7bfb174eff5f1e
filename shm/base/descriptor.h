/*
 * Detects a file descriptor that the program has closed or replaced, with closefrom or dup2 for
 * example. Code that keeps a descriptor across calls records its file_id and compares that before
 * each use.
 *
 * The functions are inline because the preloaded shared heap also uses them.
 */
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "shm/base/base.h"

/* All zero for no file. */
struct file_id {
    uint64_t device, inode;
};

static inline struct file_id get_path_file_id(int directory_fd, const char *path)
{
    /* Not fstat: a request for timestamps makes NFS flush, and later writes update the inode. */
    struct statx status;
    if (statx(directory_fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status) != 0)
        return (struct file_id){};
    return (struct file_id){makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino};
}

static inline struct file_id get_file_id(int fd)
{
    return get_path_file_id(fd, "");
}

static inline bool is_same_file(struct file_id a, struct file_id b)
{
    return a.device && a.device == b.device && a.inode == b.inode;
}

static inline bool descriptor_matches(int fd, struct file_id id)
{
    return is_same_file(get_file_id(fd), id);
}

/* Arguments: the descriptor and a description of its file. */
#define LOST_DESCRIPTOR_FORMAT "the program has closed or replaced descriptor %d, which held %s"

/* Terminates the job unless `fd` still refers to the file `id`. */
static inline void descriptor_verify(int fd, struct file_id id, const char *description)
{
    if (!descriptor_matches(fd, id))
        die(LOST_DESCRIPTOR_FORMAT, fd, description);
}

/*
 * Opens descriptor `fd` of process `pid` as a descriptor above STDERR_FILENO. Returns -1 unless
 * `fd` refers to the file `id`.
 */
static inline int descriptor_reopen(pid_t pid, int fd, struct file_id id, int flags)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    /* `pid` is another process if it has been reused, or if /proc is another PID namespace's. */
    if (!is_same_file(get_path_file_id(AT_FDCWD, path), id))
        return -1;
    int new_fd = open(path, flags | O_CLOEXEC);
    if (new_fd < 0 || new_fd > STDERR_FILENO)
        return new_fd;
    int high_fd = fcntl(new_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(new_fd);
    return high_fd;
}
