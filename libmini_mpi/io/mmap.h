/* Accesses many short runs of a file through a shared mapping, with no system call per run. */
#pragma once

#include <stdint.h>

struct file_transfer;

/* A shared mapping of part of a file. */
struct file_mapping {
    char *address; /* null if nothing is mapped */
    int64_t file_offset;
};

void mapping_close(struct file_mapping *mapping);

/* Runs one step. Returns false, without advancing `transfer`, if mmap does not apply. */
bool file_transfer_try_mmap(struct file_transfer *transfer);
