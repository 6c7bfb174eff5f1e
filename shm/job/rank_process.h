/* This process's membership of its job. Private to shm/job. */
#pragma once

#include "shm/job/control_block.h"

struct rank_process {
    struct arena view;
    struct job_control_block *control; /* null until job_assign */
    int rank;
    pid_t pid; /* distinguishes the rank from its forked children */
    bool joined;
    bool in_supervisor_namespace; /* shares the supervisor's PID namespace */
};

extern struct rank_process rank_process;

/* A rank's fatal_error_hook. Calls job_fail, unless this process is a forked child of the rank. */
void job_report_fatal_error(const char *message);

/* Opens /dev/null for each of descriptors 0 to 2 that is closed. */
void open_missing_standard_streams(void);
