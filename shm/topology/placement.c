/*
 * The ranks' partitions are contiguous, as equal as whole cores allow, and cover every core. So a
 * rank's threads can use the spare cores, and independent jobs overlap evenly, which lets the
 * kernel balance them.
 */
#include "shm/topology/placement.h"

#include <stdlib.h>

/* Returns the first index of partition `part` when `total` items form `part_count` partitions. */
static int get_partition_start(int part, int part_count, int total)
{
    return part_count ? part * total / part_count : 0;
}

static struct cpu_binding make_binding(int first, int end)
{
    assert(first >= 0 && first < end);
    return (struct cpu_binding){.first_index = first, .cpu_count = end - first};
}

static void partition_cores(struct cpu_binding *bindings, int rank_count, const int *core_starts,
                            int core_count, struct placement_request request)
{
    int cores_per_rank = (int)max(request.cores_per_rank, request.is_packed);
    for (int rank = 0; rank < rank_count; rank++) {
        int first = request.is_packed ? rank * cores_per_rank
                                      : get_partition_start(rank, rank_count, core_count);
        int end = cores_per_rank ? first + cores_per_rank
                                 : get_partition_start(rank + 1, rank_count, core_count);
        bindings[rank] = make_binding(core_starts[first], core_starts[end]);
    }
}

/* One rank per core first; the remaining ranks get SMT siblings. No binding spans two cores. */
static void partition_hardware_threads(struct cpu_binding *bindings, int rank_count,
                                       const int *core_starts, int core_count)
{
    int sibling_count = core_starts[core_count] - core_count;
    for (int core = 0, sibling_index = 0; core < core_count; core++) {
        int first = core_starts[core], thread_count = core_starts[core + 1] - first;
        int first_extra_rank =
            get_partition_start(sibling_index, sibling_count, rank_count - core_count);
        sibling_index += thread_count - 1;
        int local_rank_count =
            1 + get_partition_start(sibling_index, sibling_count, rank_count - core_count) -
            first_extra_rank;
        for (int i = 0; i < local_rank_count; i++)
            *bindings++ =
                make_binding(first + get_partition_start(i, local_rank_count, thread_count),
                             first + get_partition_start(i + 1, local_rank_count, thread_count));
    }
}

static struct cpu_binding bind_to_group(const struct topology *topology, int cpu_index,
                                        enum topology_level level)
{
    int group = topology->cpus[cpu_index].group_ids[level], first = cpu_index, end = cpu_index;
    while (first > 0 && topology->cpus[first - 1].group_ids[level] == group)
        first--;
    while (end < topology->cpu_count && topology->cpus[end].group_ids[level] == group)
        end++;
    return make_binding(first, end);
}

/* Returns the id of the group at `level` that contains all CPUs of `binding`, or -1. */
static int find_common_group(const struct topology *topology, const struct cpu_binding *binding,
                             enum topology_level level)
{
    const struct cpu *cpus = topology->cpus + binding->first_index;
    for (int i = 1, visited_count = 1; visited_count < binding->cpu_count; i++) {
        if (binding->cpuset && !cpuset_contains(binding->cpuset, cpus[i].group_ids[LEVEL_THREAD]))
            continue;
        if (cpus[i].group_ids[level] != cpus[0].group_ids[level])
            return -1;
        visited_count++;
    }
    return binding->cpu_count ? cpus[0].group_ids[level] : -1;
}

static void partition_cpus(struct cpu_binding *bindings, const struct topology *topology,
                           int rank_count, struct placement_request request)
{
    int cores_per_rank = request.cores_per_rank;
    bool count_threads = request.threads_are_cores && (cores_per_rank || request.is_packed);
    int *core_starts = allocate(topology->cpu_count + 1, sizeof(int)), core_count = 0;
    for (int i = 0; i < topology->cpu_count; i++)
        if (i == 0 || count_threads ||
            topology->cpus[i].group_ids[LEVEL_CORE] != topology->cpus[i - 1].group_ids[LEVEL_CORE])
            core_starts[core_count++] = i;
    core_starts[core_count] = topology->cpu_count;

    if (rank_count * max(cores_per_rank, 1) <= core_count) {
        partition_cores(bindings, rank_count, core_starts, core_count, request);
    } else if (cores_per_rank <= 1) {
        partition_hardware_threads(bindings, rank_count, core_starts, core_count);
    } else {
        /* cores_per_rank exceeds the available cores, so each hardware thread counts as a core. */
        for (int i = 0; i <= topology->cpu_count; i++)
            core_starts[i] = i;
        partition_cores(bindings, rank_count, core_starts, topology->cpu_count, request);
    }
    free(core_starts);
}

static struct cpu_binding bind_to_cpuset(const struct topology *topology, const struct cpuset *set)
{
    struct cpu_binding binding = {.cpuset = set};
    for (int i = 0; i < topology->cpu_count; i++)
        if (cpuset_contains(set, topology->cpus[i].group_ids[LEVEL_THREAD]) && !binding.cpu_count++)
            binding.first_index = i;
    return binding;
}

/* Reorders `bindings`, which are sorted by group, round-robin over the groups of `level`. */
static struct cpu_binding *interleave_bindings(struct cpu_binding *bindings,
                                               const struct topology *topology, int rank_count,
                                               enum topology_level level)
{
    struct cpu_binding *interleaved = allocate(rank_count, sizeof *interleaved);
    for (int round = 0, rank = 0; rank < rank_count; round++)
        for (int i = 0, index_in_group = 0, previous_group = -1; i < rank_count; i++) {
            int group = topology->cpus[bindings[i].first_index].group_ids[level];
            index_in_group = group == previous_group ? index_in_group + 1 : 0;
            previous_group = group;
            if (index_in_group == round)
                interleaved[rank++] = bindings[i];
        }
    free(bindings);
    return interleaved;
}

struct cpu_binding *compute_bindings(const struct topology *topology, int rank_count,
                                     struct placement_request request)
{
    struct cpu_binding *bindings = allocate(rank_count, sizeof *bindings);
    if (request.cpusets) {
        for (int rank = 0; rank < rank_count; rank++)
            bindings[rank] =
                bind_to_cpuset(topology, &request.cpusets[rank % request.cpuset_count]);
    } else if (request.bind != BIND_NONE &&
               rank_count * max(request.cores_per_rank, 1) <= topology->cpu_count) {
        partition_cpus(bindings, topology, rank_count, request);
        if (request.is_cyclic)
            bindings = interleave_bindings(bindings, topology, rank_count, request.cycle_level);
    }
    for (struct cpu_binding *binding = bindings; binding < bindings + rank_count; binding++) {
        if (binding->cpu_count && request.bind == BIND_LEVEL && !request.cores_per_rank &&
            !request.cpusets)
            *binding = bind_to_group(topology, binding->first_index, request.level);
        int node = find_common_group(topology, binding, LEVEL_NODE);
        binding->locality = (struct locality){node, find_common_group(topology, binding, LEVEL_L3)};
        binding->memory_node =
            node >= 0 && cpuset_contains(&topology->memory_nodes, node) ? node : -1;
    }
    return bindings;
}

int count_rank_threads(const struct topology *topology, const struct cpu_binding *bindings,
                       int rank_count, int rank, double usable_cpu_count)
{
    /* Any two bindings are equal or disjoint, unless the user listed their CPUs. */
    int other_rank_count = 0;
    for (int other = 0; other < rank_count; other++)
        other_rank_count +=
            other != rank && bindings[other].first_index == bindings[rank].first_index;
    int cpu_count = bindings[rank].cpu_count ? bindings[rank].cpu_count : topology->cpu_count;
    int thread_count = cpu_count / (1 + other_rank_count);
    if (usable_cpu_count < topology->cpu_count)
        thread_count = (int)min(thread_count, (int)usable_cpu_count / rank_count);
    return (int)max(thread_count, 1);
}

struct cpuset get_binding_cpuset(const struct topology *topology, const struct cpu_binding *binding)
{
    if (binding->cpuset)
        return *binding->cpuset;
    struct cpuset set = {};
    for (int i = 0; i < binding->cpu_count; i++)
        cpuset_add(&set, topology->cpus[binding->first_index + i].group_ids[LEVEL_THREAD]);
    return set;
}
