/* mpiexec's command line, in the dialects of the standard, Open MPI and MPICH. */
#pragma once

#include <signal.h>

#include "shm/launch/output.h"
#include "shm/topology/placement.h"
#include "tools/common/tool.h"

enum { STATUS_USAGE = 2 };
enum { STDIN_NONE = -1, STDIN_ALL = -2 };

/* One of the program specifications that ":" separates. */
struct app_context {
    int rank_count; /* 0 if not given */
    int host_slots; /* the sum over its hosts and hostfiles; 0 if they give no count */
    const char *directory;
    const char *search_path;
    const char *inherited_names;      /* comma-separated, "*" for all, or null for the default */
    struct string_vector environment; /* NAME=value, or NAME to unset it */
    struct string_vector arguments;
    const char *program; /* the resolved path of arguments[0] */
};

struct command_line {
    struct app_context *apps;
    int app_count;
    struct app_context next_app; /* the one being parsed */
    const char *app_file;
    const char *directory;                 /* the default working directory of the apps */
    struct string_vector replay_arguments; /* the arguments without --explore and --shuffle */

    bool exports_are_global;             /* -x applies to all apps, before the first ":" */
    const char *inherited_names;         /* the default for app_context.inherited_names */
    struct string_vector exported_names; /* these reach the ranks despite inherited_names */
    int gpus_per_rank;

    int ranks_per_group;             /* from -ppn or ppr:, for an app without -n; 0 if not given */
    enum topology_level group_level; /* LEVEL_COUNT for the whole machine */
    struct placement_request placement;
    bool has_rank_order; /* --rank-by overrides the order that --map-by implies */
    bool forbid_oversubscription;
    const char *cpu_list;      /* Open MPI's, of logical cores */
    bool cpu_list_is_ordered;  /* one rank per item of cpu_list */
    const char *user_cpu_list; /* MPICH's, of the kernel's CPU numbers */
    const char *rank_file;
    bool rank_file_is_physical;
    bool cpusets_give_rank_count; /* placement.cpusets has an element for each rank */

    int stdin_rank;  /* or STDIN_NONE, STDIN_ALL */
    int output_rank; /* the only rank whose output is forwarded, or -1 */
    struct output_config output;
    const char *prefix_pattern;
    bool tag_output, tag_detailed, timestamp_output, xml_output;
    const char *file_patterns[2]; /* for stdout and stderr */
    const char *output_directory, *output_file_prefix, *xml_file;
    bool no_copy, no_job_id;

    char *exec_agent;
    struct cpuset xterm_ranks;
    bool xterm_holds;
    bool index_argv_by_rank, stop_on_exec, print_pids, print_exit_statuses;
    bool do_not_launch, continue_on_failure;
    sigset_t extra_signals;
};

/* Valid after parse_command_line. */
extern struct command_line command;

/* Also exports settings and global variables to the environment. Exits on a usage error. */
void parse_command_line(char **argv);
