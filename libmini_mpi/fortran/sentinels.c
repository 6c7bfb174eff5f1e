/*
 * This copy's common block, and its registration in the process's state. The linker script in
 * mk/fortran.mk references mini_mpi_is_sentinel_block, so that every link includes this file.
 */
#include "libmini_mpi/fortran/process.h"
#include "libmini_mpi/fortran/special_values.h"

static alignas(SENTINEL_ALIGNMENT) struct sentinels local_sentinels;

/* The common block in each mangling. Not weak, or a program's own definition would override it. */
#define SENTINEL_ALIAS __attribute__((alias("local_sentinels"), visibility("default")))
extern struct sentinels MINI_MPI_SENTINELS SENTINEL_ALIAS;
extern struct sentinels mini_mpi_sentinels SENTINEL_ALIAS;
extern struct sentinels mini_mpi_sentinels_ SENTINEL_ALIAS;
extern struct sentinels mini_mpi_sentinels__ SENTINEL_ALIAS;

static struct sentinel_copy *registration;

/* The dynamic linker runs one constructor at a time. Priority 101 precedes the program's own. */
__attribute__((constructor(101))) static void register_copy(void)
{
    mini_mpi_attach_process_state();
    registration = mini_mpi_process->sentinel_copies;
    while (registration && registration->address)
        registration = registration->next;
    if (!registration) {
        registration = mini_mpi_allocate(1, sizeof *registration);
        registration->next = mini_mpi_process->sentinel_copies;
        mini_mpi_process->sentinel_copies = registration;
    }
    registration->address = (uintptr_t)&local_sentinels;
}

/* After dlclose, the address may belong to an ordinary buffer. */
__attribute__((destructor(101))) static void unregister_copy(void)
{
    registration->address = 0;
}

bool mini_mpi_is_sentinel_block(uintptr_t address)
{
    for (const struct sentinel_copy *copy = mini_mpi_process->sentinel_copies; copy;
         copy = copy->next)
        if (copy->address == address)
            return address != 0;
    return false;
}
