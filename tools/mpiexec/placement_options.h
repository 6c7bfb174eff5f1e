/* Handlers for the options that count, map and bind ranks. */
#pragma once

#include "tools/mpiexec/options.h"

void set_ranks_per_machine(struct option_use option);
void set_ranks_per_package(struct option_use option);
void parse_ranks_per_group(struct option_use option);
void parse_bind_to(struct option_use option);
void parse_map_by(struct option_use option);
void parse_rank_by(struct option_use option);

/* Sets mpiexec's own memory policy, which the ranks inherit. */
void set_memory_policy(struct option_use option);
