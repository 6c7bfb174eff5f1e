/* Sets OMP_NUM_THREADS, and updates a runtime that has already read the environment. */
#include "shm/launch/openmp.h"

#include <stdio.h>
#include <stdlib.h>

#include "shm/topology/topology.h"

/* Present if the caller of mini_mpi_run uses OpenMP. */
int omp_get_max_threads(void) __attribute__((weak));
void omp_set_num_threads(int thread_count) __attribute__((weak));

void openmp_set_default_thread_count(int thread_count)
{
    const char *user_value = getenv("OMP_NUM_THREADS");
    int cpu_count = count_affinity_cpus();
    if ((user_value && *user_value) || thread_count >= cpu_count)
        return;
    if (omp_get_max_threads && omp_set_num_threads) {
        /* Any other value comes from the program's own omp_set_num_threads. */
        if (omp_get_max_threads() != cpu_count)
            return;
        omp_set_num_threads(thread_count);
    }
    char text[16];
    snprintf(text, sizeof text, "%d", thread_count);
    set_environment_variable("OMP_NUM_THREADS", text);
}
