"""Long output lines stay whole when mpiexec's reader is slow, in bounded memory."""

import re
import subprocess
import sys
import time
import unittest
from pathlib import Path

from tests.support.launching import MPIEXEC

MIB = 1 << 20


class LongLines(unittest.TestCase):
    def test_lines_stay_whole_with_slow_reader(self) -> None:
        program = f"import os\nfor _ in range(2): print(os.environ['MINI_MPI_RANK'] * {MIB})"
        with subprocess.Popen([MPIEXEC, "-n", "3", sys.executable, "-c", program],
                              stdout=subprocess.PIPE) as job:
            assert job.stdout
            output = b""
            # Each delay is longer than the timeout after which a prompt is forwarded.
            while chunk := job.stdout.read(MIB):
                output += chunk
                time.sleep(0.15)
        self.assertEqual(sorted((len(line), sorted(set(line))) for line in output.splitlines()),
                         [(MIB, [digit]) for digit in b"001122"])

    def test_memory_is_bounded_without_newlines(self) -> None:
        with subprocess.Popen([MPIEXEC, "-n", "2", "cat", "/dev/zero"], stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL) as job:
            assert job.stdout
            for _ in range(64):
                self.assertEqual(len(job.stdout.read(MIB)), MIB)
            peak_kib, = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{job.pid}/status").read_text())
        self.assertLess(int(peak_kib), 16 * 1024)
