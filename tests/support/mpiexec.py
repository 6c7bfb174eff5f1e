"""Helpers for the tests of mpiexec's options."""

import os
import shlex

from tests.support.launching import MPIEXEC, Result, run_command

CPUS = sorted(os.sched_getaffinity(0))


def run_mpiexec(line: str, **variables: str) -> Result:
    return run_command(MPIEXEC, *shlex.split(line), env=variables)
