"""Kills jobs at random times, then runs the random program with random mpiexec options.

Usage: python3 -m tests.soak.soak KILLS SECONDS [FIRST_SEED]
"""

import errno
import itertools
import os
import random
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict

from tests.support.launching import (BUILD, DENY_SYSCALLS, MPIEXEC, RANDOM_PROGRAM, SOURCE, Job,
                                     wait_for_state)

KINDS = "messages", "collectives", "windows", "files"


def choose_algorithms(rng: random.Random) -> str:
    """Returns an --algo value with one random algorithm for each collective."""
    algorithms = defaultdict(list)
    for path in sorted((SOURCE / "colls").glob("*/*.c")):
        if path.parent.name != "schedule" and ".build = " in path.read_text():
            algorithms[path.parent.name].append(path.stem)
    return ",".join(f"{name}={rng.choice(stems)}" for name, stems in algorithms.items())


def make_random_command(seed: int, step_count: int) -> list[str]:
    rng = random.Random(seed)
    rank_count = rng.choice([1, 2, 2, 2, 3, 4, 5, 9])
    command: list[object] = [MPIEXEC, "--timeout", 60, "-n", rank_count]
    if rng.random() < 0.3:
        command.append("--shared-heap")
    if rng.random() < 0.25:
        command.append("--check")
    if rng.random() < 0.25:
        command += ["--algo", choose_algorithms(rng)]
    if rng.random() < 0.25:
        command = [DENY_SYSCALLS, rng.choice([errno.EPERM, errno.ENOSYS]), *command]
    return [str(word) for word in [*command, RANDOM_PROGRAM, seed, step_count]]


def run_random_program(seed: int, step_count: int) -> None:
    command = make_random_command(seed, step_count)
    with tempfile.TemporaryDirectory() as scratch:
        result = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        diagnostics = [line for line in result.stderr.splitlines()
                       if "calls like this" not in line]
        if result.returncode or diagnostics or os.listdir(scratch):
            raise AssertionError(f"{shlex.join(command)}\nended with status {result.returncode} "
                                 f"and leaked files {os.listdir(scratch)}\n{result.stderr}")


def kill_random_process(seed: int) -> float:
    """Kills a rank or the launcher, and returns the seconds until all processes have exited."""
    rng = random.Random(seed)
    # The program prints its pid after MPI_Init. One job in five is killed during start-up.
    early_pid_report = "echo $$; exec >/dev/null; " * (seed % 5 == 0)
    program = shlex.quote(str(RANDOM_PROGRAM))
    script = f"{early_pid_report}exec {program} {seed} 1000000 {KINDS[seed % 4]}"
    with tempfile.TemporaryDirectory() as scratch:
        with Job(rng.choice([2, 4]), "-wdir", scratch, "-x", f"TMPDIR={scratch}",
                 "sh", "-c", script) as job:
            time.sleep(rng.random() / 25)
            target_pid = rng.choice([job.pid, *job.rank_pids])
            start = time.monotonic()
            os.kill(target_pid, signal.SIGKILL)
            stderr = job.communicate(timeout=20)[1].decode()
            # The job's memory is anonymous, so it is freed when the last rank exits.
            wait_for_state(job.rank_pids, "Z")
            elapsed_seconds = time.monotonic() - start
        if target_pid == job.pid:
            is_expected = job.returncode == -signal.SIGKILL
        else:
            is_expected = job.returncode == 137 and stderr.count("was killed by signal 9") == 1
        leaked_files = [name for name in os.listdir(scratch) if not name.startswith("random.")]
        if leaked_files or not is_expected:
            raise AssertionError(f"seed {seed}: status {job.returncode}, "
                                 f"leaked files {leaked_files}\n{stderr}")
    return elapsed_seconds


def main() -> int:
    kill_count, seconds = int(sys.argv[1]), float(sys.argv[2])
    first_seed = int(sys.argv[3]) if sys.argv[3:] else random.randrange(1 << 30)
    print(f"first seed {first_seed}, build {BUILD}", flush=True)
    max_seconds = max((kill_random_process(first_seed + i) for i in range(kill_count)), default=0)
    print(f"{kill_count} kills: the slowest job ended in {max_seconds:.3f} s", flush=True)
    if max_seconds > 1:
        return 1
    deadline = time.monotonic() + seconds
    seeds = itertools.takewhile(lambda _: time.monotonic() < deadline,
                                itertools.count(first_seed))
    program_count = 0
    for program_count, seed in enumerate(seeds, 1):
        run_random_program(seed, 1000)
    print(f"{program_count} random programs of 1,000 steps passed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
