"""A callback that throws an exception or calls longjmp leaves the library usable."""

from tests.support.launching import BUILD, MPIEXEC, PROGRAMS, LaunchTest, run_command


class EscapingCallbacks(LaunchTest):
    def test_exception_and_longjmp(self) -> None:
        program = self.scratch / "escaping"
        self.run_checked(BUILD / "bin/mpicxx", PROGRAMS / "escaping_callbacks.cpp", "-o", program)
        for method in "throw", "longjmp":
            for mode in "single", "multiple", "endpoint":
                with self.subTest(method=method, mode=mode):
                    self.run_checked(MPIEXEC, "--timeout", 15, "-n", 1, program, method, mode)
                    self.assert_fails(run_command(MPIEXEC, "-n", 2, program, method, mode,
                                                  "collective"),
                                      1, "user_fn of an operation exited by an exception")
