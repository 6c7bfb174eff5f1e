/* The CPU bandwidth quota of this process's cgroup, under cgroup v1 or v2. */
#pragma once

/* Returns the CPU quota, in CPUs, of the cgroups under `root`, or MAX_CPUS if they set none. */
double cgroup_read_cpu_quota(const char *root);
