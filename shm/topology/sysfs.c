#include "shm/topology/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

char *read_sysfs_file(char text[SYSFS_TEXT_BYTES], const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    ssize_t length = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        length = read(fd, text, SYSFS_TEXT_BYTES - 1);
        close(fd);
    }
    text[max(length, 0)] = '\0';
    return text;
}
