/*
 * A process may load only one ABI's library. They all export MPI_Send, so with two, calls would
 * reach the library that misreads their arguments.
 */
#pragma once

/* Ends the process if a library with another `abi_name` has been loaded. For constructors. */
void claim_process_for_abi(const char *abi_name);
