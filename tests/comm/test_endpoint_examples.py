"""Builds and runs the endpoint examples, with and without MINI_MPI_CHECK."""

from tests.support.launching import MPICC, MPIEXEC, SOURCE, LaunchTest, run_command


class EndpointExamplesTest(LaunchTest):
    def check_example(self, example: str, compiler_flag: str, expected_line: str) -> None:
        program = self.scratch / example
        source = SOURCE / f"examples/endpoints_{example}.c"
        self.run_checked(MPICC, compiler_flag, source, "-o", program)
        for check in ("0", "1"):
            self.assert_lines(run_command(MPIEXEC, "-n", 2, program,
                                          env={"OMP_NUM_THREADS": "3", "MINI_MPI_CHECK": check}),
                              [expected_line])

    def test_pthreads(self) -> None:
        self.check_example("pthreads", "-pthread", "the token passed 6 threads")

    def test_openmp(self) -> None:
        self.check_example("openmp", "-fopenmp", "6 threads hold 21 in all")
