/* mini-mpi info: prints the version, limits, machine topology and CPU bindings of a job. */
#include "colls/schedule/builder.h"
#include "mini_mpi.h"
#include "mpi.h"
#include "shm/topology/placement.h"
#include "tools/mini-mpi/command.h"

int run_info_command(const struct command *command)
{
    int version, subversion, abi_major, abi_minor;
    MPI_Get_version(&version, &subversion);
    MPI_Abi_get_version(&abi_major, &abi_minor);
    printf("mini_mpi %s: MPI %d.%d, standard ABI %d.%d\n"
           "Installed in %s\n\n",
           MINI_MPI_VERSION, version, subversion, abi_major, abi_minor, get_install_prefix());
    printf("Limits\n"
           "  ranks in a job          %d\n"
           "  CPUs                    %d\n"
           "  blocks in a schedule    %d\n"
           "  steps in a schedule     %d for each rank\n\n",
           JOB_MAX_RANKS, MAX_CPUS, SCHEDULE_MAX_BLOCKS, SCHEDULE_MAX_STEPS);

    static const char *const level_names[LEVEL_COUNT] = {"packages", "NUMA nodes", "L3 caches",
                                                         "cores", "hardware threads"};
    struct topology topology = topology_discover();
    double usable_cpus = count_usable_cpus();
    puts("The part of this machine that a job may use");
    for (int level = 0; level < LEVEL_COUNT; level++)
        printf("  %-23s %d\n", level_names[level], topology_count_groups(&topology, level));
    printf("  %-23s %g\n", "CPUs' worth of time", usable_cpus);

    int default_count = max(min(topology_count_groups(&topology, LEVEL_CORE), (int)usable_cpus), 1);
    int rank_count = get_rank_count(command, default_count, JOB_MAX_RANKS);
    bool oversubscribed = rank_count > usable_cpus;
    printf("\nPlacement under `mpiexec -n %d`\n", rank_count);
    struct placement_request request = {.bind = oversubscribed ? BIND_NONE : BIND_PARTITION};
    print_bindings(stdout, &topology, compute_bindings(&topology, rank_count, request), rank_count,
                   oversubscribed);
    return 0;
}
