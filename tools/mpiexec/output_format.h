/* Line prefixes, XML and output files, as hooks for shm/launch/output.h. */
#pragma once

#include "tools/mpiexec/options.h"

/* The value is "DIRECTORY[:nocopy][,nojobid]". */
void set_output_directory(struct option_use option);

/* Returns command.output with the hooks that the command's options need. */
struct output_config make_output_config(int rank_count);
