/* Handlers for the options that concern the job as a whole. */
#pragma once

#include "tools/mpiexec/options.h"

void print_help(struct option_use option);
void print_version(struct option_use option);
void report_pid(struct option_use option);
void add_hosts(struct option_use option);
void add_hostfile(struct option_use option);
void add_default_hostfile(struct option_use option);
void set_stdin_rank(struct option_use option);
void set_universe_size(struct option_use option);
void set_xterm_ranks(struct option_use option);
void add_forwarded_signals(struct option_use option);

/* Exports KEY=VALUE as OMPI_MCA_KEY, and applies it if mca_parameters has KEY. */
void set_mca_parameter(struct option_use option);

/* Reads a comma-separated list of files, whose lines have options or `KEY = VALUE`. */
void read_parameter_files(struct option_use option);
