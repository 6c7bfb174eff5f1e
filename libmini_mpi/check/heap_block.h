/* Finds the end of a block from malloc or MPI_Alloc_mem, to detect buffer overruns. */
#pragma once

#include <stdint.h>

/*
 * Returns the bytes from `address` to the end of its heap block, or -1 if unknown. May also return
 * -1 if at least `required_bytes` remain.
 */
int64_t get_heap_block_remaining_bytes(const char *address, int64_t required_bytes);
