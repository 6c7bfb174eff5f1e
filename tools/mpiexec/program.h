/* Finds an app's executable, and ensures that it loads mini_mpi's library. */
#pragma once

#include "tools/mpiexec/command.h"

/*
 * Sets app->program and extends app->environment. Exits if the program is missing, or if the job's
 * `rank_count` processes would be singletons of another MPI.
 */
void prepare_program(struct app_context *app, int rank_count);
