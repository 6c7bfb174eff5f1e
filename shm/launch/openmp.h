/* An OpenMP runtime starts one thread per CPU of the affinity mask, even if ranks share CPUs. */
#pragma once

/*
 * Makes `read_thread_count` the default of this process and its descendants. Does nothing if the
 * user has set a count, or if the affinity mask has no more than `read_thread_count` CPUs.
 */
void openmp_set_default_thread_count(int thread_count);
