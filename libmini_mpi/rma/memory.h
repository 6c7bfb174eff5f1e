/* MPI_Alloc_mem: memory in the arena, which other ranks access with loads and stores. */
#pragma once

#include <stdint.h>

struct info;

/* Reads mpi_minimum_memory_alignment from `info`. The result is at least CACHE_LINE. */
int memory_parse_alignment(const struct info *info, int64_t *alignment);
int memory_allocate(int64_t size, int64_t alignment, bool zero, void **memory);
