"""Runs the commands of docs/testing.md, and the debugging options that need mpiexec."""

import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from tests.support.launching import BUILD, SOURCE, Result, run_command


class TestingPageTest(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.work_directory = Path(directory.name).resolve() / "testing"
        shutil.copytree(SOURCE / "examples/testing", self.work_directory)

    def run_shell(self, command: str) -> Result:
        """Runs `command` in the work directory, with stderr redirected to stdout."""
        path = f"{BUILD / 'bin'}:{os.environ['PATH']}"
        return run_command("sh", "-c", f"exec 2>&1; {command}", cwd=self.work_directory,
                           env={"PATH": path, "PWD": str(self.work_directory),
                                "DEBUGINFOD_URLS": ""})

    def test_commands_print_documented_output(self) -> None:
        page = (SOURCE / "docs/testing.md").read_text()
        sessions = "".join(re.findall(r"^```console\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
        steps = re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]
        self.assertGreater(len(steps), 5)
        for step in steps:
            command, *lines = step.splitlines()
            expected = "".join(r"(.*\n)*" if line == "..." else re.escape(line + "\n")
                               for line in lines)
            with self.subTest(command):
                self.assertRegex(self.run_shell(command).stdout, rf"\A{expected}\Z")

    def test_singleton_reports_deadlock(self) -> None:
        result = self.run_shell("mpicc ring.c -o ring && MINI_MPI_CHECK=1 ./ring")
        self.assertEqual(result.returncode, 123)
        self.assertIn("rank 0: MPI_Send in shift_rank (ring+0x", result.stdout)

    def test_fortran_call_site_is_reported(self) -> None:
        (self.work_directory / "deadlock.f90").write_text(
            "use mpi_f08\ninteger :: i\ncall MPI_Init()\n"
            "call MPI_Ssend(i, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF)\nend\n")
        result = self.run_shell("mpifort -g deadlock.f90 -o deadlock && mpiexec -n 3 ./deadlock")
        self.assertEqual(result.returncode, 123)
        self.assertIn("rank 0: MPI_Ssend at deadlock.f90:4 to rank 0", result.stdout)

    def test_replay_command_preserves_arguments(self) -> None:
        self.run_shell("mpicc collect.c -o 'a $b'")
        result = self.run_shell("MINI_MPI_EXPLORE=50 mpiexec --shuffle=9 -n 4 './a $b' --explore 3")
        replay = result.stdout.splitlines()[-1]
        self.assertRegex(replay, r"^  mpiexec --explore 0 --shuffle \d+ -n 4 .* --explore 3$")
        replayed = self.run_shell(f"MINI_MPI_EXPLORE=50 {replay}")
        self.assertEqual((result.returncode, replayed.returncode), (1, 1))
        self.assertIn(replayed.stdout, result.stdout)

    def test_output_error_reports_no_seed(self) -> None:
        result = self.run_shell("mpiexec --explore 3 -n 1 echo line > /dev/full")
        self.assertEqual((result.returncode, result.stdout), (
            1, "mini_mpi: cannot write the job's output: No space left on device\n"))

    def test_explore_reports_no_failure(self) -> None:
        (self.work_directory / "input").write_text("line\n")
        result = self.run_shell("mpiexec --explore 3 -n 1 cat < input")
        self.assertEqual((result.returncode, result.stdout),
                         (0, 3 * "line\n" + "mini_mpi: none of 3 runs failed\n"))
        self.assertIn('--explore is "-3", but must be a whole number',
                      self.run_shell("mpiexec --explore -3 -n 1 true").stdout)
