"""Helpers for the tests that run mpiexec and the compiler wrappers."""

import os
import signal
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MINI_MPI_TEST_BUILD", SOURCE / "build"))
MPIEXEC = BUILD / "bin/mpiexec"
MPICC = BUILD / "bin/mpicc"
PROGRAMS = SOURCE / "tests/programs"
RANDOM_PROGRAM = BUILD / "tests/random_program"
DENY_SYSCALLS = BUILD / "tests/programs/deny_syscalls"

Result = subprocess.CompletedProcess[str]


def run_command(*command: object, env: dict[str, str] | None = None, **options: Any) -> Result:
    """Runs a command with `env` added to the environment, and captures its output."""
    return subprocess.run([str(word) for word in command], env={**os.environ, **(env or {})},
                          capture_output=True, text=True, timeout=60, **options)


def format_sums(rank_count: int) -> list[str]:
    """Returns the sorted output lines of launch_scenarios.c's default scenario."""
    return sorted(f"{rank} of {rank_count}: {sum(range(rank_count))}" for rank in range(rank_count))


def run_shell(line: str) -> Result:
    return run_command("bash", "-c", line)


def get_process_state(pid: int) -> str:
    """Returns the state letter from /proc/PID/stat, or Z if the process does not exist."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("the condition is still false after 20 s")
        time.sleep(0.005)


def wait_for_state(pids: list[int], state_letters: str) -> None:
    wait_until(lambda: all(get_process_state(pid) in state_letters for pid in pids))


class Job(subprocess.Popen[bytes]):
    """A job in its own process group. Each rank must print its PID as its first line."""

    def __init__(self, rank_count: int, *command: object) -> None:
        super().__init__([str(word) for word in [MPIEXEC, "-n", rank_count, *command]],
                         stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                         preexec_fn=init_process_group)
        self.rank_pids = [int(self.read_line()) for _ in range(rank_count)]

    def read_line(self) -> str:
        assert self.stdout
        return self.stdout.readline().decode()

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.communicate()


def init_process_group() -> None:
    """Also resets the signals that a test in the background inherits as ignored."""
    os.setpgid(0, 0)
    for signal_number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP:
        signal.signal(signal_number, signal.SIG_DFL)


class LaunchTest(unittest.TestCase):
    """Provides a scratch directory that contains programs/launch_scenarios.c, compiled."""

    scratch: ClassVar[Path]
    scenario_program: ClassVar[Path]

    @classmethod
    def setUpClass(cls) -> None:
        directory = tempfile.TemporaryDirectory()
        cls.addClassCleanup(directory.cleanup)
        cls.scratch = Path(directory.name).resolve()
        cls.scenario_program = cls.scratch / "launch_scenarios"
        subprocess.run([MPICC, PROGRAMS / "launch_scenarios.c", "-o", cls.scenario_program],
                       check=True)

    def run_checked(self, *command: object, **options: Any) -> str:
        result = run_command(*command, **options)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def assert_lines(self, result: Result, lines: list[str]) -> None:
        """Asserts that the job succeeded and printed exactly `lines`, in any order."""
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertEqual(sorted(result.stdout.splitlines()), sorted(lines))

    def assert_fails(self, result: Result, status: int, message: str) -> None:
        """Asserts that the command exited with `status` and printed `message` exactly once."""
        self.assertEqual((result.returncode, result.stderr.count(message)), (status, 1),
                         result.stderr)
