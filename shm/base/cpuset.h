/* Sets of CPUs or NUMA nodes. */
#pragma once

#include <sched.h>

enum { MAX_CPUS = 8192 };

/* A set of CPU or NUMA node numbers, in the layout of cpu_set_t and of mbind's nodemask. */
struct cpuset {
    unsigned long words[MAX_CPUS / (8 * sizeof(long))];
};

static inline bool cpuset_contains(const struct cpuset *set, int number)
{
    return CPU_ISSET_S(number, sizeof *set, (const cpu_set_t *)set);
}

static inline void cpuset_add(struct cpuset *set, int number)
{
    CPU_SET_S(number, sizeof *set, (cpu_set_t *)set);
}
