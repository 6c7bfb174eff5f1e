/* Process binding: computes each rank's CPUs and memory node as a pure function of a topology. */
#pragma once

#include "shm/job/job.h"
#include "shm/topology/topology.h"

struct placement_request {
    enum { BIND_PARTITION, BIND_NONE, BIND_LEVEL } bind;
    enum topology_level level; /* BIND_LEVEL widens a binding to its first CPU's group here */
    int cores_per_rank;        /* 0 for all cores of the rank's partition */
    bool threads_are_cores;    /* cores_per_rank and is_packed count hardware threads */
    bool is_packed;            /* ranks get consecutive cores, from the first */
    bool is_cyclic;            /* consecutive ranks go to different groups of cycle_level */
    enum topology_level cycle_level;
    /* If set, overrides the above: rank r gets cpusets[r % cpuset_count]. */
    const struct cpuset *cpusets;
    int cpuset_count;
};

struct cpu_binding {
    int first_index, cpu_count;  /* a range of topology->cpus; empty if unbound */
    const struct cpuset *cpuset; /* if set, the CPUs from first_index on that the binding has */
    int memory_node;             /* -1 for first touch */
    struct locality locality;
};

/* Returns `rank_count` bindings, which the caller frees. A job that does not fit stays unbound. */
struct cpu_binding *compute_bindings(const struct topology *topology, int rank_count,
                                     struct placement_request request);

/*
 * Returns how many threads `rank` can run without oversubscription if every rank does the same.
 * `usable_cpu_count` is from count_usable_cpus.
 */
int count_rank_threads(const struct topology *topology, const struct cpu_binding *bindings,
                       int rank_count, int rank, double usable_cpu_count);

struct cpuset get_binding_cpuset(const struct topology *topology,
                                 const struct cpu_binding *binding);
