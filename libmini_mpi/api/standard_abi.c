/* Only the standard ABI's libraries have this file. */
#include "libmini_mpi/api/loaded_abi.h"

__attribute__((constructor)) static void claim_process_for_standard_abi(void)
{
    claim_process_for_abi("the MPI standard");
}
