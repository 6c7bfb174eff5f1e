/* Reads ELF files for mpiexec and the audit module. Data outside a truncated file is absent. */
#pragma once

#include <stddef.h>

struct elf_file {
    const char *bytes;
    size_t size;
};

/* Maps `path`. Returns false unless it is an ELF file with this machine's word size. */
bool elf_open(struct elf_file *file, const char *path);
void elf_close(struct elf_file *file);

/* Returns the string of the dynamic entry number `index` among those with `tag`, or null. */
const char *elf_get_dynamic_string(const struct elf_file *file, long tag, int index);

/* Returns the size of the PT_TLS segment plus its alignment. */
size_t elf_get_tls_bytes(const struct elf_file *file);

/*
 * Whether the first MPI library that the executable `file` needs is the standard ABI's. All calls
 * in its process then bind to that one, so an MPI that another of its libraries needs is never
 * called.
 */
bool elf_uses_standard_abi(const struct elf_file *file);

/* Whether `file` implements MPI and is not mini_mpi. A profiling tool does not implement MPI. */
bool elf_contains_foreign_mpi(const struct elf_file *file, bool is_executable);
