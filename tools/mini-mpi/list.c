/* mini-mpi list: prints each algorithm's summary, cost and preconditions. */
#include "tools/mini-mpi/command.h"

int run_list_command(const struct command *command)
{
    const char *heading = "";
    for (int i = 0; i < command->algorithm_count; i++) {
        const struct algorithm *algorithm = command->algorithms[i];
        if (strcmp(heading, algorithm->collective) != 0)
            printf("%s%s\n", i ? "\n" : "", heading = algorithm->collective);
        printf("  %-19s %s\n", algorithm->name, algorithm->idea ? algorithm->idea : "");
        if (algorithm->cost)
            printf("%22scost: %s\n", "", algorithm->cost);
        for (unsigned need = NEEDS_COMMUTATIVE; need <= NEEDS_POWER_OF_TWO; need *= 2)
            if (algorithm->needs & need)
                printf("%22sneeds %s\n", "", algorithm_describe_need(need));
    }
    puts("\nCosts are for p ranks, a power of two, and n bytes in all blocks together:\n"
         "α per message, β per byte sent, γ per byte combined.\n"
         "Choose with `mpiexec --algo allreduce=rab2`. The default, `shared`, sends no messages.");
    return 0;
}
