#include "libmini_mpi/api/loaded_abi.h"

#include <string.h>

#include "shm/base/base.h"

/* STB_GNU_UNIQUE: the dynamic linker binds all libraries to one copy, even under RTLD_LOCAL. */
__asm__(".pushsection .bss.mini_mpi_loaded_abi, \"aw\", %nobits\n"
        ".globl mini_mpi_loaded_abi\n"
        ".type mini_mpi_loaded_abi, %gnu_unique_object\n"
        ".size mini_mpi_loaded_abi, 8\n"
        ".balign 8\n"
        "mini_mpi_loaded_abi: .zero 8\n"
        ".popsection");
extern const char *mini_mpi_loaded_abi __attribute__((visibility("default")));

void claim_process_for_abi(const char *abi_name)
{
    if (mini_mpi_loaded_abi && strcmp(mini_mpi_loaded_abi, abi_name) != 0)
        die("this process loads MPI libraries with two different ABIs, that of %s and that of %s. "
            "Use a program and libraries that were all built for the same MPI",
            mini_mpi_loaded_abi, abi_name);
    mini_mpi_loaded_abi = abi_name;
}
