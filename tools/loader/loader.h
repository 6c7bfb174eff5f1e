/* What mpiexec and the files in PREFIX/lib/mini_mpi/loader agree on. */
#pragma once

#define MPI_LIBRARY_SONAME "libmpi_abi.so.1"

/* These three are relative to PREFIX/lib/mini_mpi. */
#define REJECT_PROGRAM "/loader/reject_mpi"
#define VALGRIND_SUPPRESSIONS "/loader/valgrind.supp"
#ifdef __x86_64__
/* ld.so expands $PLATFORM, so a 32-bit program finds a module of its own ELF class. */
#define AUDIT_MODULE "/loader/audit-$PLATFORM.so"
#else
#define AUDIT_MODULE "/loader/audit.so"
#endif

/* The value of PMI_FD. No process has this descriptor, so MPICH's MPI_Init fails. */
#define INVALID_PMI_FD "2147483647"

/* Takes the path of a file for which elf_contains_foreign_mpi is true. */
#define FOREIGN_MPI_ERROR_FORMAT                                                                   \
    "%s contains an MPI that mini_mpi cannot replace, so each process would be a job of one "      \
    "rank. Rebuild the program with mini_mpi's mpicc, use that MPI's launcher, or pass "           \
    "--allow-foreign-mpi"
