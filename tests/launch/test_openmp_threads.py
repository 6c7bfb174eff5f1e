"""Ranks that share CPUs divide them among their OpenMP threads, unless the user sets a count."""

import os
import unittest

from tests.support.launching import MPICC, MPIEXEC, LaunchTest

CPUS = sorted(os.sched_getaffinity(0))
# With arguments RANKS and COUNT, calls omp_set_num_threads(COUNT) unless it is 0, and mini_mpi_run.
PRINT_THREAD_COUNT = """
#include <mini_mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
static int print_thread_count(void *unused) {
    #pragma omp parallel
    #pragma omp single
    printf("%d\\n", omp_get_num_threads());
    return 0;
}
int main(int argc, char **argv) {
    if (argc == 1)
        return print_thread_count(0);
    if (atoi(argv[2]))
        omp_set_num_threads(atoi(argv[2]));
    int caller_count = omp_get_max_threads();
    int status = mini_mpi_run(atoi(argv[1]), print_thread_count, 0);
    return status || omp_get_max_threads() != caller_count;
}
"""


@unittest.skipIf(len(CPUS) < 2, "needs two CPUs")
class ThreadCounts(LaunchTest):
    def setUp(self) -> None:
        self.program = self.scratch / "thread_count"
        self.run_checked(MPICC, "-fopenmp", "-xc", "-", "-o", self.program,
                         input=PRINT_THREAD_COUNT)

    def run_on_two_cpus(self, *command: object) -> list[int]:
        output = self.run_checked("taskset", "-c", f"{CPUS[0]},{CPUS[1]}",
                                  "env", "-u", "OMP_NUM_THREADS", *command)
        return sorted(map(int, output.split()))

    def test_mpiexec_divides_cpus(self) -> None:
        for options, expected in [("-n 3", [1, 1, 1]), ("-n 2 --bind-to none", [1, 1]),
                                  ("-n 2 --bind-to socket", [1, 1]),
                                  ("-n 3 -x OMP_NUM_THREADS=4", [4, 4, 4]),
                                  (f"-n 2 {self.program} : -env OMP_NUM_THREADS 3", [1, 1, 3])]:
            with self.subTest(options):
                self.assertEqual(self.run_on_two_cpus(MPIEXEC, *options.split(), self.program),
                                 expected)

    def test_mini_mpi_run_divides_cpus(self) -> None:
        self.assertEqual(self.run_on_two_cpus(self.program, 2, 0), [1, 1])
        self.assertEqual(self.run_on_two_cpus(self.program, 2, 3), [3, 3])
        self.assertEqual(self.run_on_two_cpus("OMP_NUM_THREADS=2", self.program, 2, 0), [2, 2])
