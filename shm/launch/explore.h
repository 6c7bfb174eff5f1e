/* --explore: runs a job with one seed after another until it fails. */
#pragma once

#include "shm/base/base.h"

/*
 * Returns once per run, in a new process whose settings and environment have that run's seed. The
 * calling process exits with the status of the first run that fails, or with 0.
 */
void explore_seeds(void);

/* Sets the --shuffle seed of the jobs that this process starts. */
void set_shuffle_seed(int64_t seed);
