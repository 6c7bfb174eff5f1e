"""A running benchmark job, which blocks on named pipes between measurement requests."""

import os
import select
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Optional

from bench.driver.catalog import Job
from bench.driver.implementations import Implementation

START_TIMEOUT_SECONDS = 60


class JobFailed(Exception):
    """The job exited unexpectedly. The argument has its status and first lines of output."""


class Session:
    def __init__(self, implementation: Implementation, job: Job) -> None:
        self.implementation = implementation
        self.job = job
        self.temporary = tempfile.TemporaryDirectory(prefix="mpi-bench-")
        self.directory = Path(self.temporary.name)
        self.process: Optional[subprocess.Popen[bytes]] = None
        self.response_fd = -1
        self.requests: list[int] = []

    def open_pipe(self, name: str) -> int:
        # With O_RDWR, opening a named pipe does not block.
        os.mkfifo(self.directory / name)
        return os.open(self.directory / name, os.O_RDWR)

    def make_failure(self, status: int) -> JobFailed:
        lines = (self.directory / "log").read_text(errors="replace").strip("-\n").splitlines()
        return JobFailed(" ".join([f"status {status}:", *lines[:2]]))

    def read_response(self, seconds: float) -> str:
        assert self.process
        deadline = time.monotonic() + seconds
        while not select.select([self.response_fd], [], [], 0.25)[0]:
            if self.process.poll() is not None:
                raise self.make_failure(self.process.returncode)
            if time.monotonic() > deadline:
                raise TimeoutError
        return os.read(self.response_fd, 256).decode()

    def start(self) -> None:
        self.response_fd = self.open_pipe("answers")
        self.requests = [self.open_pipe(f"requests-{rank}") for rank in range(self.job.rank_count)]
        self.process = self.implementation.start(self.job, "--serve", self.directory)
        self.read_response(START_TIMEOUT_SECONDS)

    def measure(self, name: str, size: int, milliseconds: float, cap: float) -> list[float]:
        """Returns the time per operation and the core distance before and after, in ns."""
        for pipe in self.requests:
            os.write(pipe, f"{name} {size} {milliseconds}\n".encode())
        return [float(word) for word in self.read_response(cap + milliseconds / 1000).split()]

    def time_empty_job(self) -> float:
        start = time.perf_counter_ns()
        self.process = self.implementation.start(self.job, "--empty", self.directory)
        # Popen.wait polls when it has a timeout, which would add to a time of milliseconds.
        with open(os.pidfd_open(self.process.pid), "rb") as ended:
            if not select.select([ended], [], [], START_TIMEOUT_SECONDS)[0]:
                raise TimeoutError
        elapsed = time.perf_counter_ns() - start
        if self.process.wait() != 0:
            raise self.make_failure(self.process.returncode)
        return elapsed

    def close(self, timeout: float = 10) -> None:
        """An idle job exits at EOF. After `timeout` seconds, sends SIGTERM and then SIGKILL."""
        for pipe in self.requests:
            os.close(pipe)
        if self.process:
            for stop in (self.process.terminate, self.process.kill):
                try:
                    self.process.wait(timeout)
                except subprocess.TimeoutExpired:
                    stop()
                    timeout = 10
            self.process.wait()
        if self.response_fd >= 0:
            os.close(self.response_fd)
        self.temporary.cleanup()
