"""The supervisor: I/O forwarding, rank failures, signals and restricted environments."""

import contextlib
import errno
import os
import pty
import random
import shlex
import shutil
import signal
import subprocess
import sys
import time
import unittest
from collections.abc import Iterator
from pathlib import Path

from tests.support.launching import (BUILD, DENY_SYSCALLS, MPIEXEC, RANDOM_PROGRAM, Job, LaunchTest,
                                     Result, format_sums, get_process_state, run_command, run_shell,
                                     wait_for_state)

NOBODY = 65534
# A rank that is neither mpiexec's child nor its grandchild.
NESTED_SCRIPTS = ["sh", "-c", """sh -c '"$@"; exit $?' - "$@"; exit $?""", "-"]


class Output(LaunchTest):
    def test_lines_stay_whole(self) -> None:
        self.assert_lines(run_command(MPIEXEC, "-n", 8, self.scenario_program, "lines", 1000),
                          [f"rank {r} line {n} {0:0100}" for r in range(8) for n in range(1000)])

    def test_stdout_and_stderr_order_is_preserved(self) -> None:
        result = run_shell(f"{MPIEXEC} -n 1 sh -c 'echo a; echo b >&2; echo c' 2>&1 | xargs")
        self.assert_lines(result, ["a b c"])

    def test_prompt_is_forwarded_before_input(self) -> None:
        script = 'if [ $MINI_MPI_RANK = 0 ]; then printf "n? "; read n; echo "got $n"; fi'
        with subprocess.Popen([MPIEXEC, "--timeout", "20", "-n", "2", "sh", "-c", script],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
            assert job.stdout
            self.assertEqual(job.stdout.read(3), b"n? ")
            self.assertEqual(job.communicate(b"7\n")[0], b"got 7\n")

    def test_stdin_reaches_only_rank_0_unchanged(self) -> None:
        data = random.Random(1).randbytes(8_000_000) + b"x" * 2_000_000
        job = subprocess.run([MPIEXEC, "-n", "3", "sh", "-c", "sleep 0.1; cat"], input=data,
                             stdout=subprocess.PIPE, check=True)
        self.assertTrue(job.stdout == data)

    def test_write_error_fails_job(self) -> None:
        job = f"{MPIEXEC} -n 3 {self.scenario_program} lines 1000"
        self.assert_fails(run_shell(f"{job} >/dev/full"), 1, "No space left")
        self.assert_fails(run_shell(f"{job} >&-"), 1, "Bad file descriptor")
        self.assert_fails(run_shell(f"set -o pipefail; {MPIEXEC} -n 2 yes | head -1"), 141,
                          "closed")

    def test_write_error_is_reported_immediately(self) -> None:
        result = run_shell(f"{MPIEXEC} --timeout 0.3 -n 2 yes >/dev/full")
        self.assert_fails(result, 124, "No space left")

    def test_closed_stdin_and_stderr_are_tolerated(self) -> None:
        self.assert_lines(run_shell(f"{MPIEXEC} -n 2 {self.scenario_program} <&- 2>&-"),
                          format_sums(2))

    def test_timeout_expires_with_blocked_reader(self) -> None:
        with subprocess.Popen([MPIEXEC, "-n", "2", "--timeout", "0.1", "yes"],
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
            self.assertEqual(job.wait(20), 124)

    def test_inherited_child_survives_failed_job(self) -> None:
        result = run_shell(
            f"exec {MPIEXEC} -n 2 {self.scenario_program} abort 7 > >(sleep 0.2; cat)")
        self.assertEqual(result.stdout, "final output\n")


class Failures(LaunchTest):
    def test_first_failure_terminates_job_and_preserves_output(self) -> None:
        for failure_mode, value, status, message in [
                ("abort", 7, 7, "rank 2 aborted"), ("abort", 256, 1, "rank 2 aborted"),
                ("exit", 5, 5, "rank 2 exited with status 5"),
                ("exit", 0, 1, "rank 2 exited without calling MPI_Finalize"),
                ("raise", 9, 137, "rank 2 was killed by signal 9")]:
            with self.subTest(failure_mode=failure_mode, value=value):
                result = run_command(MPIEXEC, "-n", 3, self.scenario_program, failure_mode, value)
                self.assert_fails(result, status, message)
                self.assertEqual(result.stdout, "final output\n")

    def test_failure_after_finalize_lets_other_ranks_finish(self) -> None:
        result = run_command(MPIEXEC, "-n", 2, self.scenario_program, "late", 3)
        self.assert_fails(result, 3, "rank 1 exited")
        self.assertEqual(result.stdout, "result\n")

    def test_failure_is_detected_through_scripts(self) -> None:
        for script, status in [("abort 7 | cat", 7), ("abort 7; sleep 60", 7),
                               ("raise 9; true", 1), ("raise 9; sleep 60", 1)]:
            with self.subTest(script):
                result = run_command(MPIEXEC, "-n", 2, "sh", "-c",
                                     f"{self.scenario_program} {script}")
                self.assertEqual((result.returncode, result.stdout), (status, "final output\n"))

    def test_failed_job_kills_descendants(self) -> None:
        with Job(2, "sh", "-c", "setsid sleep 60 & echo $!; wait $!") as job:
            os.kill(job.rank_pids[0], signal.SIGKILL)
            self.assertEqual(job.wait(20), 137)
            self.assertEqual(get_process_state(job.rank_pids[1]), "Z")

    def test_ranks_exit_when_launcher_is_killed(self) -> None:
        for scripts in ["env"], NESTED_SCRIPTS:
            with Job(3, *scripts, self.scenario_program, "catch", int(signal.SIGUSR1)) as job:
                job.kill()
                wait_for_state(job.rank_pids, "Z")

    def test_missing_interpreter_is_reported_once(self) -> None:
        script = self.scratch / "script"
        script.write_text("#!/missing/python\n")
        script.chmod(0o755)
        self.assert_fails(run_command(MPIEXEC, "-n", 4, script), 127, "interpreter")


class Signals(LaunchTest):
    def test_signal_to_launcher_terminates_job(self) -> None:
        for code, status in (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGINT, -2):
            with Job(3, self.scenario_program, "catch", int(signal.SIGUSR1)) as job:
                job.send_signal(code)
                self.assertEqual(job.wait(20), status)

    def test_usr1_reaches_every_rank_and_no_script(self) -> None:
        for scripts in ["env"], NESTED_SCRIPTS:
            with Job(2, *scripts, self.scenario_program, "catch", int(signal.SIGUSR1)) as job:
                for _ in range(2):
                    job.send_signal(signal.SIGUSR1)
                    self.assertEqual([job.read_line(), job.read_line()], ["caught\n"] * 2)

    def test_second_signal_kills_ranks_that_caught_first(self) -> None:
        with Job(2, self.scenario_program, "catch", int(signal.SIGTERM)) as job:
            job.terminate()
            self.assertEqual([job.read_line(), job.read_line()], ["caught\n"] * 2)
            time.sleep(0.2)
            self.assertIsNone(job.poll())
            job.terminate()
            self.assertEqual(job.wait(20), 143)

    def test_stop_and_continue(self) -> None:
        with Job(2, self.scenario_program, "catch", int(signal.SIGUSR1)) as job:
            job.send_signal(signal.SIGTSTP)
            wait_for_state([job.pid, *job.rank_pids], "T")
            job.send_signal(signal.SIGCONT)
            wait_for_state([job.pid, *job.rank_pids], "RS")

    @contextlib.contextmanager
    def open_terminal(self) -> Iterator[int]:
        """Yields the master descriptor of a pseudoterminal that runs an interactive shell."""
        pid, terminal = pty.fork()
        if pid == 0:
            for code in signal.SIGINT, signal.SIGTSTP:
                signal.signal(code, signal.SIG_DFL)
            os.execvpe("sh", ["sh", "-i"], {**os.environ, "PS1": "", "ENV": ""})
        try:
            yield terminal
        finally:
            os.close(terminal)
            os.waitpid(pid, 0)

    def test_terminal_job_control(self) -> None:
        with self.open_terminal() as terminal, open(terminal, errors="replace",
                                                    closefd=False) as terminal_output:
            numbers = (int(line) for line in terminal_output if line.strip().isdigit())
            os.write(terminal,
                     f"{MPIEXEC} --timeout 20 -n 2 {self.scenario_program} catch 10\n".encode())
            rank_pids = [next(numbers), next(numbers)]
            os.write(terminal, b"\x1a")
            wait_for_state(rank_pids, "T")
            os.write(terminal, b"fg\n")
            wait_for_state(rank_pids, "RS")
            os.write(terminal, b"\x03")
            wait_for_state(rank_pids, "Z")
            os.write(terminal, b"printf '\\n%d\\n' $?\n")
            self.assertEqual(next(numbers), 130)

    def test_wait_tolerates_timer_signals(self) -> None:
        self.assert_lines(run_command(MPIEXEC, "-n", 3, self.scenario_program, "timer"),
                          format_sums(3))


class Environments(LaunchTest):
    def test_singleton_has_one_rank(self) -> None:
        self.assert_lines(run_command(self.scenario_program), format_sums(1))

    def test_ranks_started_by_intermediate_programs(self) -> None:
        closes_descriptors = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
        for prefix in NESTED_SCRIPTS, ["env", "A=1"], [sys.executable, "-c", closes_descriptors]:
            self.assert_lines(run_command(MPIEXEC, "-n", 3, *prefix, self.scenario_program),
                              format_sums(3))

    @unittest.skipUnless(shutil.which("valgrind"), "needs valgrind")
    def test_ranks_under_valgrind(self) -> None:
        self.assert_lines(run_command(MPIEXEC, "-n", 2, "valgrind", "-q", "--leak-check=full",
                                      self.scenario_program),
                          format_sums(2))

    @unittest.skipUnless(shutil.which("valgrind"), "needs valgrind")
    def test_valgrind_finds_no_leak_after_every_kind_of_call(self) -> None:
        result = run_command(MPIEXEC, "-n", 2, "valgrind", "-q", "--leak-check=full",
                             "--error-exitcode=9",
                             RANDOM_PROGRAM, 2, 60, cwd=self.scratch)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_rank_forks_and_starts_nested_jobs(self) -> None:
        inner = f"{self.scenario_program} && {MPIEXEC} -n 3 {self.scenario_program}"
        self.assert_lines(run_command(MPIEXEC, "-n", 2, self.scenario_program, "system", inner),
                          format_sums(1) + format_sums(3) + format_sums(2))

    def test_second_program_in_script_is_rejected(self) -> None:
        result = run_command(MPIEXEC, "-n", 2, "sh", "-c",
                             f"{self.scenario_program}; {self.scenario_program}")
        self.assertEqual(result.returncode, 1)
        self.assertIn("has already run an MPI program", result.stderr)

    def test_job_runs_without_sockets_or_denied_syscalls(self) -> None:
        for code in errno.EPERM, errno.ENOSYS:
            self.assert_lines(run_command(DENY_SYSCALLS, code, MPIEXEC, "-n", 2,
                                          self.scenario_program), format_sums(2))

    def test_job_opens_no_named_files(self) -> None:
        with Job(2, self.scenario_program, "catch", int(signal.SIGUSR1)) as job:
            for pid in job.pid, *job.rank_pids:
                opened = [os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()
                          if int(link.name) > 2]
                self.assertEqual([name for name in opened if name.startswith("/")],
                                 ["/memfd:mini_mpi (deleted)"])

    def test_1024_ranks_with_1024_descriptors(self) -> None:
        self.assert_lines(run_shell(f"ulimit -n 1024; {MPIEXEC} -n 1024 {self.scenario_program}"),
                          format_sums(1024))

    def test_ranks_inherit_descriptor_limit(self) -> None:
        self.assert_lines(run_shell(f"ulimit -Sn 64; {MPIEXEC} -n 100 sh -c 'ulimit -n'"),
                          ["64"] * 100)

    def test_low_limits_are_named(self) -> None:
        for flag, limit, rank_count in ("-n", 7, 2), ("-f", 1, 2), ("-v", 12_000, 4096):
            with self.subTest(flag):
                result = run_shell(
                    f"ulimit {flag} {limit}; {MPIEXEC} -n {rank_count} {self.scenario_program}")
                self.assert_fails(result, 1, f"ulimit {flag}")

    @unittest.skipUnless(os.getuid() == 0, "needs root, to become another user")
    def test_unprivileged_user(self) -> None:
        def run_as_nobody(line: str) -> Result:
            return run_command("bash", "-c", line, user=NOBODY, group=NOBODY, cwd=self.scratch)

        for directory in "bin", "lib":
            shutil.copytree(BUILD / directory, self.scratch / directory, symlinks=True)
        self.run_checked("chmod", "-R", "a+rX", self.scratch)
        result = run_as_nobody(f"bin/mpiexec -n 3 {shlex.join(NESTED_SCRIPTS)} ./launch_scenarios")
        self.assert_lines(result, format_sums(3))
        self.assert_fails(run_as_nobody("ulimit -u 20; bin/mpiexec -n 50 sleep 60"), 1, "ulimit -u")
        with Job(1, self.scenario_program, "catch", int(signal.SIGUSR1)) as job:
            memory, = [link for link in Path(f"/proc/{job.pid}/fd").iterdir()
                       if "memfd" in os.readlink(link)]
            self.assert_fails(run_as_nobody(f"head -c 1 {memory}"), 1, "Permission denied")
