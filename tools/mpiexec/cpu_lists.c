/*
 * Open MPI numbers cores logically, in topology order; MPICH uses the kernel's CPU numbers. Both
 * refer to all CPUs that the cgroup allows, whatever mpiexec's affinity mask is.
 */
#include "tools/mpiexec/cpu_lists.h"

#include <errno.h>
#include <string.h>

#include "shm/job/job.h"
#include "tools/mpiexec/hosts.h"
#include "tools/mpiexec/options.h"
#include "tools/mpiexec/text_file.h"

static void set_affinity(const struct cpuset *set)
{
    if (sched_setaffinity(0, sizeof *set, (const cpu_set_t *)set) != 0)
        exit_with_error(STATUS_USAGE, "cannot bind to the listed CPUs: %s", strerror(errno));
}

static void add_cpuset(struct cpuset *set, const struct cpuset *other)
{
    CPU_OR_S(sizeof *set, (cpu_set_t *)set, (cpu_set_t *)set, (const cpu_set_t *)other);
}

static struct cpuset get_topology_cpuset(struct topology topology)
{
    return get_binding_cpuset(&topology, &(struct cpu_binding){.cpu_count = topology.cpu_count});
}

/* Returns the part of `topology` in the groups of `level` whose logical indices `list` has. */
static struct topology select_groups(const char *name, struct topology topology,
                                     enum topology_level level, const char *list)
{
    struct cpuset indices = parse_number_list(name, list, topology_count_groups(&topology, level));
    struct topology selected = {.cpus = allocate(topology.cpu_count, sizeof(struct cpu))};
    for (int i = 0, index = 0; i < topology.cpu_count; i++) {
        index +=
            i > 0 && topology.cpus[i].group_ids[level] != topology.cpus[i - 1].group_ids[level];
        if (cpuset_contains(&indices, index))
            selected.cpus[selected.cpu_count++] = topology.cpus[i];
    }
    return selected;
}

static enum topology_level get_slot_level(void)
{
    return command.placement.threads_are_cores ? LEVEL_THREAD : LEVEL_CORE;
}

static struct cpuset parse_physical_cpus(const char *name, struct topology machine,
                                         const char *list)
{
    struct cpuset set = parse_number_list(name, list, MAX_CPUS);
    struct cpuset available = get_topology_cpuset(machine);
    for (int cpu = 0; cpu < MAX_CPUS; cpu++)
        if (cpuset_contains(&set, cpu) && !cpuset_contains(&available, cpu))
            exit_with_error(STATUS_USAGE, "%s names CPU %d, which is not available", name, cpu);
    return set;
}

/* Parses items "[[PACKAGES:]CORES]" or "PACKAGES:CORES:THREADS", as in "0:1,3;1:*". */
static struct cpuset parse_slot_list(const char *name, struct topology machine, char *list)
{
    struct cpuset set = {};
    struct topology packages = machine; /* stays selected for the following items */
    for (char *item; (item = strsep(&list, ",;"));) {
        if (strchr(item, ':'))
            packages = select_groups(name, machine, LEVEL_PACKAGE, strsep(&item, ":"));
        const char *cores = strsep(&item, ":");
        struct topology selected =
            select_groups(name, packages, item ? LEVEL_CORE : get_slot_level(), cores);
        struct cpuset cpus = get_topology_cpuset(
            item ? select_groups(name, selected, LEVEL_THREAD, item) : selected);
        add_cpuset(&set, &cpus);
    }
    return set;
}

/* Parses "rank N=HOST slot=LIST". Returns N. */
static int parse_rank_file_line(const struct text_line *line, struct topology machine,
                                struct cpuset *cpus)
{
    char **words = line->words.items;
    if (line->words.count < 5 || strcasecmp(words[0], "rank") != 0 ||
        !is_word_in_list(words[3], "slot slots", strncasecmp))
        exit_with_error(STATUS_USAGE, "%s: a line must have the form `rank 0=localhost slot=0-1`",
                        line->location);
    if (strcasecmp(words[2], "+n0") != 0)
        parse_host(line->location, words[2]);
    /* Blanks may surround the list's punctuation, but "1 2" must not become 12. */
    char *list = words[4];
    for (char **word = words + 5; *word; word++) {
        bool has_punctuation =
            strpbrk(list + max((int)strlen(list) - 1, 0), ",;:-") || strspn(*word, ",;:-") > 0;
        list = format_text("%s%s%s", list, has_punctuation ? "" : " ", *word);
    }
    const char *name = format_text("%s: slot", line->location);
    *cpus = command.rank_file_is_physical ? parse_physical_cpus(name, machine, list)
                                          : parse_slot_list(name, machine, list);
    return parse_number(format_text("%s: rank", line->location), words[1], 0);
}

static int read_rank_file(struct topology machine, struct cpuset *cpusets)
{
    struct cpuset ranks = {};
    int rank_count = 0;
    for (const struct text_line *line =
             read_text_file("rank file", command.rank_file, SYNTAX_ASSIGNMENTS);
         line->location; line++, rank_count++) {
        struct cpuset cpus;
        int rank = parse_rank_file_line(line, machine, &cpus);
        if (cpuset_contains(&ranks, rank))
            exit_with_error(STATUS_USAGE, "%s: rank %d is listed twice", line->location, rank);
        cpuset_add(&ranks, rank);
        cpusets[rank] = cpus;
    }
    for (int rank = 0; rank < max(rank_count, 1); rank++)
        if (!cpuset_contains(&ranks, rank))
            exit_with_error(STATUS_USAGE, "the rank file %s has no line for rank %d",
                            command.rank_file, rank);
    return rank_count;
}

/* Parses "0+2,1": rank 0 gets CPUs 0 and 2, and rank 1 CPU 1. "rr" gives each rank one CPU. */
static int parse_user_cpu_list(struct topology machine, struct cpuset *cpusets)
{
    int count = 0;
    if (strcmp(command.user_cpu_list, "rr") == 0) {
        struct cpuset available = get_topology_cpuset(machine);
        for (int cpu = 0; cpu < MAX_CPUS && count < JOB_MAX_RANKS; cpu++)
            if (cpuset_contains(&available, cpu))
                cpuset_add(&cpusets[count++], cpu);
        return count;
    }
    for (char *rest = duplicate_string(command.user_cpu_list), *item;
         count < JOB_MAX_RANKS && (item = strsep(&rest, ","));)
        cpusets[count++] = parse_physical_cpus("-bind-to user", machine, item);
    return count;
}

/* Gives each core of command.cpu_list a set of its own, in the order of the list. */
static int parse_logical_cpu_list(struct topology machine, struct cpuset *cpusets)
{
    int count = 0, end = topology_count_groups(&machine, get_slot_level());
    for (char *rest = duplicate_string(command.cpu_list), *item; (item = strsep(&rest, ","));) {
        struct cpuset indices = parse_number_list("the CPU list", item, end);
        for (int index = 0; index < end && count < JOB_MAX_RANKS; index++)
            if (cpuset_contains(&indices, index))
                cpusets[count++] = get_topology_cpuset(select_groups(
                    "the CPU list", machine, get_slot_level(), format_text("%d", index)));
    }
    return count;
}

void apply_cpu_lists(void)
{
    int list_count = !!command.rank_file + !!command.user_cpu_list + !!command.cpu_list;
    if (list_count == 0)
        return;
    if (list_count > 1)
        exit_with_error(STATUS_USAGE, "give only one of a rank file, a CPU list and -bind-to user");
    struct cpuset used;
    memset(&used, 0xff, sizeof used);
    set_affinity(&used);
    struct topology machine = topology_discover();

    struct cpuset *cpusets = allocate(JOB_MAX_RANKS + 1, sizeof *cpusets);
    int count = command.rank_file  ? read_rank_file(machine, cpusets)
                : command.cpu_list ? parse_logical_cpu_list(machine, cpusets)
                                   : parse_user_cpu_list(machine, cpusets);
    used = (struct cpuset){};
    for (int i = 0; i < count; i++)
        add_cpuset(&used, &cpusets[i]);
    set_affinity(&used);
    if (command.cpu_list && !command.cpu_list_is_ordered)
        return;
    command.placement.cpusets = cpusets;
    command.placement.cpuset_count = count;
    command.cpusets_give_rank_count = !command.user_cpu_list;
}

bool do_cpusets_oversubscribe(int rank_count)
{
    if (!command.placement.cpusets)
        return false;
    struct cpuset used = {};
    for (int i = 0; i < min(rank_count, command.placement.cpuset_count); i++)
        add_cpuset(&used, &command.placement.cpusets[i]);
    return rank_count > CPU_COUNT_S(sizeof used, (cpu_set_t *)&used);
}
