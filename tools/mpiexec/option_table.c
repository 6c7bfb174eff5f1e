/* The options of Open MPI 4.1 and 5, and of MPICH's Hydra. mini_mpi's own are in setting_table. */
#include "tools/mpiexec/environment.h"
#include "tools/mpiexec/job_options.h"
#include "tools/mpiexec/output_format.h"
#include "tools/mpiexec/placement_options.h"

/* Rows omit their trailing null fields. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define ONE_MACHINE "all ranks run on this machine"
#define NO_RESTART "a rank cannot join its job again"
#define NO_DEBUGGER "use --stop-on-exec, or start the debugger as a rank"

static const struct option_spec output_directives[] = {
    {"tag tag-fullname", "", set_switch, &command.tag_output},
    {"tag-detailed", "", set_switch, &command.tag_detailed},
    {"rank", "", apply_alias, "l"},
    {"timestamp", "", set_switch, &command.timestamp_output},
    {"xml", "", set_switch, &command.xml_output},
    {"merge-stderr-to-stdout merge", "", set_switch, &command.output.merge_stderr},
    {"directory dir", "DIR", set_text, &command.output_directory},
    {"filename file", "FILE", set_text, &command.output_file_prefix},
    {"nocopy", "", set_switch, &command.no_copy},
    {"copy", "", clear_switch, &command.no_copy},
    {"nojobid", "", set_switch, &command.no_job_id},
    {"raw", "", set_switch, &command.output.unbuffered},
    {},
};

static const struct option_spec display_directives[] = {
    {"allocation", "", apply_alias, "display-map"},
    {"bindings", "", apply_alias, "display-map"},
    {"map map-devel", "", apply_alias, "display-map"},
    {"topo cpus", "", apply_alias, "display-map"},
    {"parseable parsable", ""},
    {},
};

static const struct option_spec runtime_directives[] = {
    {"error-nonzero-status abort-nonzero-status abort-nonzero", "", clear_switch,
     &command.continue_on_failure},
    {"recoverable continuous", "", set_switch, &command.continue_on_failure},
    {"donotlaunch", "", set_switch, &command.do_not_launch},
    {"exec-agent", "COMMAND", set_text, &command.exec_agent},
    {"output-proctable", "", apply_alias, "output-proctable 1"},
    {"stop-on-exec", "", set_switch, &command.stop_on_exec},
    {"timeout", "SECONDS", apply_alias, "timeout"},
    {"autorestart max-restarts", "", reject_option, NO_RESTART},
    {"stop-in-init stop-in-app", "", reject_option, NO_DEBUGGER},
    {"show-progress notifyerrors default-exec-agent spawn-timeout report-state-on-timeout "
     "get-stack-traces report-child-jobs-separately aggregate-help aggregate-help-messages "
     "fwd-environment",
     ""},
    {},
};

const struct option_spec placement_modifiers[] = {
    {"pe", "N", set_count, &command.placement.cores_per_rank},
    {"pe-list", "LIST", set_text, &command.cpu_list},
    {"ordered", "", set_switch, &command.cpu_list_is_ordered},
    {"file", "FILE", set_text, &command.rank_file},
    {"hwtcpus", "", set_switch, &command.placement.threads_are_cores},
    {"corecpus", "", clear_switch, &command.placement.threads_are_cores},
    {"oversubscribe", "", clear_switch, &command.forbid_oversubscription},
    {"nooversubscribe no-overload", "", set_switch, &command.forbid_oversubscription},
    {"nolocal", "", reject_option, ONE_MACHINE},
    {"report", "", apply_alias, "report-bindings"},
    {"overload-allowed overload if-supported span inherit noinherit", ""},
    {},
};

/* The other parameters tune Open MPI's components, which mini_mpi does not have. */
const struct option_spec mca_parameters[] = {
    {"mca_base_envar_file_prefix mca_base_param_file_prefix", "", apply_alias, "tune"},
    {"hwloc_base_binding_policy hwloc_default_binding_policy", "", apply_alias, "bind-to"},
    {"rmaps_base_mapping_policy rmaps_default_mapping_policy", "", apply_alias, "map-by"},
    {"rmaps_base_ranking_policy rmaps_default_ranking_policy", "", apply_alias, "rank-by"},
    {"hwloc_base_cpu_set hwloc_base_cpu_list hwloc_default_cpu_list", "", apply_alias, "cpu-set"},
    {"hwloc_base_use_hwthreads_as_cpus", "BOOLEAN", apply_alias, "use-hwthread-cpus"},
    {"hwloc_base_report_bindings rmaps_base_display_map", "BOOLEAN", apply_alias,
     "report-bindings"},
    {"rmaps_base_oversubscribe", "BOOLEAN", apply_alias, "oversubscribe"},
    {"rmaps_base_no_oversubscribe", "BOOLEAN", apply_alias, "nooversubscribe"},
    {"rmaps_base_no_schedule_local", "BOOLEAN", apply_alias, "nolocal"},
    {"orte_rankfile rmaps_rank_file_path", "", apply_alias, "rankfile"},
    {"rmaps_rank_file_physical", "BOOLEAN", set_switch, &command.rank_file_is_physical},
    {"orte_default_hostfile prte_default_hostfile", "", add_default_hostfile},
    {"orte_tag_output", "BOOLEAN", apply_alias, "tag-output"},
    {"orte_timestamp_output", "BOOLEAN", apply_alias, "timestamp-output"},
    {"orte_xml_output", "BOOLEAN", apply_alias, "xml"},
    {"orte_output_filename", "", apply_alias, "output-filename"},
    {"iof_base_redirect_app_stderr_to_stdout", "BOOLEAN", apply_alias, "merge-stderr-to-stdout"},
    {"ess_base_stream_buffering ompi_stream_buffering", "", apply_alias, "stream-buffering"},
    {"ess_base_forward_signals", "", apply_alias, "forward-signals"},
    {"orte_fork_agent", "", apply_alias, "exec-agent"},
    {"orte_abort_on_non_zero_status", "BOOLEAN", clear_switch, &command.continue_on_failure},
    {"orte_enable_recovery", "BOOLEAN", apply_alias, "enable-recovery"},
    {"mpi_ft_enable", "BOOLEAN", apply_alias, "with-ft"},
    {},
};

const struct option_spec option_table[] = {
    /* Programs and ranks */
    {"n np c", "N", set_count, &command.next_app.rank_count,
     "start N ranks (default: one per core)"},
    {"ppn N npernode perhost", "N", set_ranks_per_machine},
    {"pernode", "", apply_alias, "ppn 1"},
    {"npersocket", "N", set_ranks_per_package},
    {"ppr", "N:OBJECT", parse_ranks_per_group},
    {"app configfile", "FILE", set_text, &command.app_file,
     "read the programs from FILE, one a line"},
    {"wdir wd", "DIR", set_text, &command.next_app.directory, "run this program in DIR"},
    {"gwdir", "DIR", set_text, &command.directory},
    {"path", "DIRS", set_text, &command.next_app.search_path},
    {"host H hosts hostlist add-host", "LIST", add_hosts, nullptr,
     "accepted if it names only this machine"},
    {"hostfile machinefile f default-hostfile add-hostfile machine machines machinelist", "FILE",
     add_hostfile, nullptr, "accepted if it names only this machine"},
    {"oversubscribe", "", clear_switch, &command.forbid_oversubscription},
    {"nooversubscribe", "", set_switch, &command.forbid_oversubscription},
    {"usize", "N", set_universe_size},
    {"memory-alloc-kinds", "LIST", apply_alias, "mpi-memory-alloc-kinds"},

    /* Environment */
    {"x set-env", "NAME[=VALUE]", export_variable, nullptr, "set a variable"},
    {"env", "NAME VALUE", set_app_variable, nullptr, "set a variable for this program"},
    {"genv", "NAME VALUE", set_global_variable, nullptr, "set a variable for all programs"},
    {"unset-env", "NAME", unset_variables},
    {"append-env", "NAME[SEPARATOR] VALUE", append_to_list_variable},
    {"prepend-env", "NAME[SEPARATOR] VALUE", prepend_to_list_variable},
    {"envlist", "NAMES", set_text, &command.next_app.inherited_names},
    {"envnone", "", set_text, &command.next_app.inherited_names},
    {"envall", "", apply_alias, "envlist *"},
    {"genvlist", "NAMES", set_text, &command.inherited_names, "inherit only these variables"},
    {"genvnone", "", set_text, &command.inherited_names},
    {"genvall", "", apply_alias, "genvlist *"},
    {"gpus-per-proc g", "N", set_gpus_per_rank},
    {"mca gmca omca gomca prtemca pmixmca gpmixmca", "KEY VALUE", set_mca_parameter},
    {"tune am", "FILES", read_parameter_files},

    /* Input and output */
    {"stdin", "RANK", set_stdin_rank, nullptr, "give stdin to RANK, all or none (default: 0)"},
    {"l prepend-rank", "", apply_alias, "prepend-pattern [%r] ", "begin each line with its rank"},
    {"prepend-pattern", "PATTERN", set_text, &command.prefix_pattern},
    {"tag-output", "", set_switch, &command.tag_output, "begin each line with its rank and stream"},
    {"timestamp-output", "", set_switch, &command.timestamp_output,
     "begin each line with the time"},
    {"merge-stderr-to-stdout", "", set_switch, &command.output.merge_stderr,
     "send the ranks' stderr to stdout"},
    {"xml", "", set_switch, &command.xml_output},
    {"xml-file", "FILE", set_text, &command.xml_file},
    {"output", "DIRECTIVES", apply_directives, (void *)output_directives},
    {"output-filename output-directory", "DIR", set_output_directory, nullptr,
     "copy each rank's output to files under DIR"},
    {"outfile-pattern outfile", "PATTERN", set_text, &command.file_patterns[0],
     "write stdout to files; %r is the rank"},
    {"errfile-pattern errfile", "PATTERN", set_text, &command.file_patterns[1]},
    {"output-from", "RANK", set_index, &command.output_rank},
    {"stream-buffering", "MODE", set_stream_buffering},

    /* Placement */
    {"bind-to binding", "WHAT", parse_bind_to, nullptr,
     "none, hwthread, core, l3cache, numa or socket"},
    {"bind-to-core", "", apply_alias, "bind-to core"},
    {"bind-to-socket", "", apply_alias, "bind-to socket"},
    {"bind-to-none", "", apply_alias, "bind-to none"},
    {"map-by", "WHAT", parse_map_by, nullptr, "slot:PE=N gives each rank N cores"},
    {"bycore", "", apply_alias, "map-by core"},
    {"bysocket", "", apply_alias, "map-by socket"},
    {"byslot bynode", "", apply_alias, "map-by slot"},
    {"rank-by", "WHAT", parse_rank_by},
    {"cpus-per-proc cpus-per-rank", "N", set_count, &command.placement.cores_per_rank},
    {"use-hwthread-cpus", "", set_switch, &command.placement.threads_are_cores},
    {"cpu-set cpu-list", "LIST", set_text, &command.cpu_list, "use only these cores, as in 0,2-3"},
    {"rankfile rf", "FILE", set_text, &command.rank_file, "read each rank's cores from FILE"},
    {"membind", "POLICY", set_memory_policy},

    /* Monitoring and debugging */
    {"display", "DIRECTIVES", apply_directives, (void *)display_directives},
    {"display-map display-devel-map display-diffable-map display-allocation "
     "display-devel-allocation display-topo",
     "", apply_alias, "report-bindings 1"},
    {"runtime-options rtos", "DIRECTIVES", apply_directives, (void *)runtime_directives},
    {"do-not-launch", "", set_switch, &command.do_not_launch},
    {"report-pid", "FILE", report_pid},
    {"output-proctable", "", set_switch, &command.print_pids},
    {"print-all-exitcodes", "", set_switch, &command.print_exit_statuses},
    {"disable-auto-cleanup enable-recovery continuous", "", set_switch,
     &command.continue_on_failure},
    {"enable-auto-cleanup disable-recovery", "", clear_switch, &command.continue_on_failure},
    {"forward-signals", "LIST", add_forwarded_signals},
    {"exec-agent", "COMMAND", set_text, &command.exec_agent},
    {"xterm", "RANKS", set_xterm_ranks},
    {"stop-on-exec", "", set_switch, &command.stop_on_exec},
    {"index-argv-by-rank", "", set_switch, &command.index_argv_by_rank},
    {"version V info", "", print_version, nullptr, "print the version"},
    {"help h", "", print_help, nullptr, "print this"},

    /* These would change the job in a way that mini_mpi cannot. */
    {"nolocal skip-launch-node", "", reject_option, ONE_MACHINE},
    {"max-restarts", "N", reject_option, NO_RESTART},
    {"with-ft", "MODE", reject_option, "there are no fault tolerance extensions"},
    {"initial-errhandler", "NAME", reject_option, "call MPI_Comm_set_errhandler instead"},
    {"pset", "NAME", reject_option, "the process sets are mpi://WORLD and mpi://SELF"},
    {"tv stop-in-init stop-in-app", "", reject_option, NO_DEBUGGER},
    {"set-cwd-to-session-dir", "", reject_option, "there is no session directory; use -wdir"},
    {"terminate", "", reject_option, "there is no daemon"},
    {"gpu-subdevs-per-proc", "N", reject_option, "set ZE_AFFINITY_MASK in a script"},

    /* These concern daemons, networks and remote machines, or ask for what is always done. */
    {"allow-run-as-root q quiet v verbose d debug debug-devel debug-daemons debug-daemons-file "
     "leave-session-attached show-progress get-stack-traces report-state-on-timeout "
     "report-child-jobs-separately noprefix no-app-prefix s preload-binary novm do-not-resolve "
     "use-regexp hetero-nodes hetero-apps system-server set-sid fwd-mpirun-port enable-x disable-x "
     "enable-hostname-propagation disable-hostname-propagation hybrid-hosts pmi-port profile",
     ""},
    {"prefix pmix-prefix app-pmix-prefix tmpdir preload-files launch-agent max-vm-size dvm hnp "
     "ompi-server report-uri report-events keepalive personality cf cartofile debugger "
     "spawn-timeout launcher launcher-exec bootstrap bootstrap-exec rmk topolib demux iface "
     "localhost nameserver order-nodes rankmap arch",
     "VALUE"},
    {},
};
