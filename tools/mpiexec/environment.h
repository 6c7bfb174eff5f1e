/* The ranks' environment: the options that change it, and the variables that scripts read. */
#pragma once

#include "tools/mpiexec/options.h"

/* -x and its relatives apply to all apps before the first ":", and to one app after it. */
void export_variable(struct option_use option);
void unset_variables(struct option_use option);
void append_to_list_variable(struct option_use option);
void prepend_to_list_variable(struct option_use option);

void set_app_variable(struct option_use option);
void set_global_variable(struct option_use option);
void set_stream_buffering(struct option_use option);
void set_gpus_per_rank(struct option_use option);

/* Applies mca_base_env_list, from --mca or from the environment. -x and -genv override it. */
void export_mca_variable_list(void);

/* In mpiexec, before it forks the ranks. */
void export_job_variables(int rank_count);

/* In the process of `rank`. */
void export_rank_variables(const struct app_context *app, int rank, int rank_count);
