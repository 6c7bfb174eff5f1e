/* Reads the small text files of /sys and /proc. */
#pragma once

#include "shm/base/base.h"

enum { SYSFS_TEXT_BYTES = 4097 };

/* Returns `text`, which is empty if the file cannot be read. */
char *read_sysfs_file(char text[SYSFS_TEXT_BYTES], const char *path_format, ...) PRINTF_LIKE(2);
