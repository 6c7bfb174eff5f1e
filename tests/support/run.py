"""Runs cmocka programs and unittest scripts, two at a time, and shows the output of failures.

Usage: run.py TIMEOUT TEST...
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

TIMED_OUT = 124  # the status of timeout(1), which ends the test's whole process group


def run_test_file(test: str, timeout: str) -> tuple[bool, int, int]:
    """Returns whether `test` passed, its case count and its skipped case count."""
    emulator = os.environ.get("TEST_EMULATOR", "").split()
    runner = [sys.executable, "-m", "unittest", "-v"] if test.endswith(".py") else emulator
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        status = subprocess.call(["timeout", "-k", "5", timeout, *runner, test],
                                 stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        log.seek(0)
        output = log.read()
    totals = re.findall(r"^Ran (\d+) tests? in|(\d+) test\(s\) run\.$", output, re.MULTILINE)
    case_count = sum(int(unittest or cmocka) for unittest, cmocka in totals)
    skips = re.findall(r"^(\w+) \(\S+\)(?:\n.*)? \.\.\. skipped '(.*)'$", output, re.MULTILINE)
    skips += [(name, "cannot run here")
              for name in sorted(set(re.findall(r"^\[  SKIPPED \] (\w+)$", output, re.MULTILINE)))]
    if status == 0 and case_count > 0:
        print(f"ok    {test}: {case_count} tests in {time.monotonic() - start:.1f} s"
              + "".join(f"\nSKIP  {test}: {name} {skip_reason}" for name, skip_reason in skips),
              flush=True)
        return True, case_count, len(skips)
    reason = {0: "ran no tests", TIMED_OUT: f"took over {timeout} s"}.get(status, f"exit {status}")
    print(f"{output}FAIL  {test}: {reason}", flush=True)
    return False, case_count, len(skips)


def main() -> int:
    timeout, *tests = sys.argv[1:]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda test: run_test_file(test, timeout), tests))
    failed = [test for test, (passed, _, _) in zip(tests, results) if not passed]
    _, case_count, skip_count = (sum(column) for column in zip(*results))
    print(f"{case_count} tests in {len(tests)} files: "
          + (f"failures in {', '.join(failed)}" if failed else "all passed")
          + (f" ({skip_count} skipped)" if skip_count else ""))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
