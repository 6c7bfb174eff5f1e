/* CPU lists and rank files, in which the user names the CPUs. */
#pragma once

/*
 * Confines mpiexec to the CPUs that the command names, if any, and sets command.placement.cpusets
 * if it names them by rank. Exits on an invalid list.
 */
void apply_cpu_lists(void);

/* Whether command.placement.cpusets gives the first `rank_count` ranks fewer CPUs than that. */
bool do_cpusets_oversubscribe(int rank_count);
