#include "tools/mpiexec/placement_options.h"

#include <ctype.h>
#include <errno.h>
#include <linux/mempolicy.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The names of topology levels. LEVEL_COUNT denotes the whole machine. */
static const struct {
    const char *names;
    enum topology_level level;
} level_names[] = {
    {"hwthread hwt thread", LEVEL_THREAD},
    {"core l1 l1cache l1dcache l1icache l1ucache l2 l2cache l2dcache l2icache l2ucache",
     LEVEL_CORE},
    {"l3 l3cache l3dcache l3icache l3ucache", LEVEL_L3},
    {"numa", LEVEL_NODE},
    {"socket package", LEVEL_PACKAGE},
    {"none node slot board machine seq sequential dist", LEVEL_COUNT},
};

static enum topology_level parse_level(const char *flag, const char *word)
{
    for (int i = 0; word && i < LENGTH(level_names); i++)
        if (is_word_in_list(word, level_names[i].names, strncasecmp))
            return level_names[i].level;
    exit_with_error(STATUS_USAGE,
                    "%s does not know \"%s\"; it takes none, slot, hwthread, core, l3cache, numa, "
                    "socket or node",
                    flag, word ? word : "");
}

/* Parses what follows the object in --map-by and --bind-to: MPICH's count, or modifiers. */
static void parse_modifiers(struct option_use option)
{
    if (option.value && isdigit((unsigned char)*option.value))
        command.placement.cores_per_rank =
            parse_number(option.flag, strsep(&option.value, ":,"), 1);
    option.field = (void *)placement_modifiers;
    apply_directives(option);
}

void set_ranks_per_machine(struct option_use option)
{
    command.ranks_per_group = parse_number(option.flag, option.value, 1);
    command.group_level = LEVEL_COUNT;
}

void set_ranks_per_package(struct option_use option)
{
    set_ranks_per_machine(option);
    command.group_level = LEVEL_PACKAGE;
}

void parse_ranks_per_group(struct option_use option)
{
    const char *count = strsep(&option.value, ":");
    command.ranks_per_group = parse_number("the count after ppr:", count ? count : "", 1);
    command.group_level = parse_level(option.flag, strsep(&option.value, ":"));
    parse_modifiers(option);
}

void parse_bind_to(struct option_use option)
{
    const char *object = strsep(&option.value, ":");
    if (strcasecmp(object, "user") == 0) {
        command.user_cpu_list = option.value ? option.value : "";
        return;
    }
    if (strcasecmp(object, "rr") == 0) {
        command.user_cpu_list = "rr";
    } else if (!is_word_in_list(object, "cpu-list cpulist", strncasecmp)) {
        command.placement.level = parse_level(option.flag, object);
        command.placement.bind = command.placement.level == LEVEL_COUNT ? BIND_NONE : BIND_LEVEL;
    }
    parse_modifiers(option);
}

static void set_cycle_level(enum topology_level level)
{
    command.placement.is_cyclic = level < LEVEL_CORE;
    command.placement.cycle_level = level;
}

void parse_map_by(struct option_use option)
{
    /* In "pe-list=0,1", the object is also a modifier. */
    const char *object =
        option.value[strcspn(option.value, ":=")] == '=' ? "" : strsep(&option.value, ":");
    if (strcasecmp(object, "ppr") == 0) {
        parse_ranks_per_group(option);
        return;
    }
    bool is_rank_file = strcasecmp(object, "rankfile") == 0;
    if (*object && !is_rank_file) {
        enum topology_level level = parse_level(option.flag, object);
        command.placement.is_packed = level == LEVEL_CORE || level == LEVEL_THREAD;
        command.placement.threads_are_cores |= level == LEVEL_THREAD;
        if (!command.has_rank_order)
            set_cycle_level(level);
    }
    const char *previous_rank_file = command.rank_file;
    parse_modifiers(option);
    /* For the sequential mapper, FILE= names a hostfile. */
    if (strncasecmp(object, "seq", 3) == 0 && command.rank_file != previous_rank_file) {
        apply_named_option("hostfile", option.flag, command.rank_file);
        command.rank_file = previous_rank_file;
    }
}

void parse_rank_by(struct option_use option)
{
    const char *object = strsep(&option.value, ":");
    if (strcasecmp(object, "span") == 0) {
        set_cycle_level(command.placement.is_cyclic ? command.placement.cycle_level
                                                    : LEVEL_PACKAGE);
        return;
    }
    bool fills_groups =
        strcasecmp(object, "fill") == 0 || (option.value && strcasestr(option.value, "fill"));
    set_cycle_level(fills_groups ? LEVEL_COUNT : parse_level(option.flag, object));
    command.has_rank_order = true;
}

void set_memory_policy(struct option_use option)
{
    const char *name = strsep(&option.value, ":");
    if (strcasecmp(name, "none") == 0)
        return;
    long policy = strcasecmp(name, "firsttouch") == 0   ? MPOL_LOCAL
                  : strcasecmp(name, "bind") == 0       ? MPOL_BIND
                  : strcasecmp(name, "interleave") == 0 ? MPOL_INTERLEAVE
                                                        : -1;
    if (policy < 0)
        exit_with_error(STATUS_USAGE,
                        "%s does not know \"%s\"; it takes none, firsttouch, bind:NODES or "
                        "interleave:NODES",
                        option.flag, name);
    enum { MAX_NODES = 1024 };
    struct cpuset nodes = {};
    if (policy != MPOL_LOCAL)
        nodes = parse_number_list(option.flag, option.value ? option.value : "all", MAX_NODES);
    if (syscall(SYS_set_mempolicy, policy, nodes.words, MAX_NODES + 1L) != 0)
        exit_with_error(STATUS_USAGE, "%s %s: cannot set the memory policy: %s", option.flag, name,
                        strerror(errno));
}
