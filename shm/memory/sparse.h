/*
 * Large read-write mappings of which little is touched. After mlockall(MCL_FUTURE), a plain mmap
 * would commit every page. Both functions return MAP_FAILED and set errno as mmap does.
 */
#pragma once

#include <sys/types.h>

/* Anonymous, and not locked. */
void *map_sparse_private(size_t bytes);

/* After mlockall(MCL_FUTURE), each page is locked at its first touch at the latest. */
void *map_sparse_shared(size_t bytes, int fd, off_t offset);
