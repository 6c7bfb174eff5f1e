"""MPI_Abort, a fatal error and a deadlock write the buffered records of Fortran units."""

from tests.support.launching import BUILD, MPIEXEC, PROGRAMS, LaunchTest, run_command

MPIFORT = BUILD / "bin/mpifort"
STATUS_BY_FAILURE = {"abort": 7, "error": 6, "deadlock": 123}


class FortranOutput(LaunchTest):
    def check_records(self, *link_flags: str) -> None:
        self.run_checked(MPIFORT, PROGRAMS / "buffered_units.f90", *link_flags, cwd=self.scratch)
        for failure, expected_status in STATUS_BY_FAILURE.items():
            rank_count = 2 if failure == "deadlock" else 1
            for argument in failure, failure + "-in-write":
                with self.subTest(argument=argument):
                    result = run_command(MPIEXEC, "-n", rank_count, "./a.out", argument,
                                         cwd=self.scratch)
                    self.assertEqual((result.returncode, result.stdout),
                                     (expected_status, "record\n" * rank_count), result.stderr)
                    for rank in range(rank_count):
                        for name in f"numbered{rank}", f"newunit{rank}":
                            self.assertEqual((self.scratch / name).read_text(), "record\n", name)

    def test_shared_libgfortran(self) -> None:
        self.check_records()
        result = run_command("sh", "-c", "./a.out error > stdout", cwd=self.scratch)
        self.assertEqual((result.returncode, (self.scratch / "stdout").read_text()),
                         (6, "record\n"))
        self.assertIn("dest is 99", result.stderr)

    def test_static_libgfortran(self) -> None:
        self.check_records("-static-libgfortran")

    def test_static_program(self) -> None:
        self.check_records("-static")
