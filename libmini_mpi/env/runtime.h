/* The reference-counted runtime that the world model and the sessions model share. */
#pragma once

#include "shm/base/base.h"

/*
 * MPI_Init and each session own one reference. While a reference exists, the library can use
 * comm_world and comm_self internally.
 */
void runtime_retain(int thread_level);
int runtime_release(void);

/* Bracket a rank function of mini_mpi_run, which may also call MPI_Init and MPI_Finalize. */
void runtime_start_embedded(void);
int runtime_stop_embedded(void);
