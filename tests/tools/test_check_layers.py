"""The check of `make lint` that keeps includes pointing one way."""

import sys
import tempfile
import unittest
from pathlib import Path

from tests.support.launching import SOURCE, Result, run_command


def check_tree(includes: dict[str, str]) -> Result:
    """Runs the check on a tree in which each key is a file that includes its value."""
    with tempfile.TemporaryDirectory() as root:
        for source, header in includes.items():
            path = Path(root, source)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f'#include "{header}"\n')
        return run_command(sys.executable, SOURCE / "tools/check_layers.py", root)


class CheckLayers(unittest.TestCase):
    def assert_rejected(self, includes: dict[str, str], expected_message: str) -> None:
        result = check_tree(includes)
        self.assertEqual(result.returncode, 1)
        self.assertIn(expected_message, result.stderr)

    def test_accepts_downward_includes(self) -> None:
        result = check_tree({"colls/a/a.c": "shm/b/b.h", "shm/b/b.h": "shm/c/c.h"})
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_rejects_upward_include(self) -> None:
        self.assert_rejected({"shm/a/a.c": "colls/b.h"}, "colls/b.h, which is in a higher layer")

    def test_rejects_include_that_bypasses_hooks(self) -> None:
        self.assert_rejected({"libmini_mpi/p2p/a.c": "libmini_mpi/check/b.h"}, "core/hooks.h")

    def test_rejects_directory_cycle(self) -> None:
        self.assert_rejected({"shm/a/a.c": "shm/b/b.h", "shm/b/b.c": "shm/c/c.h",
                              "shm/c/c.c": "shm/a/a.h"}, "shm/b -> shm/c")
