"""Fails if an include points up the layers, bypasses the hooks, or closes a cycle of directories.

Usage: check_layers.py ROOT_DIRECTORY
"""

import re
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

LAYERS = ["shm", "colls", "libmini_mpi", "tools"]
# The other directories reach these through libmini_mpi/core/hooks.h.
HOOKED_DIRECTORIES = {Path("libmini_mpi/check"), Path("libmini_mpi/trace")}


def list_includes(root: Path) -> list[tuple[Path, Path]]:
    """Returns (source, header) for each include that leaves its directory."""
    includes = []
    for path in sorted(path for layer in LAYERS for path in (root / layer).rglob("*.[ch]")):
        source = path.relative_to(root)
        headers = map(Path, re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE))
        includes += [(source, header) for header in headers
                     if header.parts[0] in LAYERS and header.parent != source.parent]
    return includes


def find_violations(root: Path) -> list[str]:
    violations = []
    graph: dict[Path, set[Path]] = defaultdict(set)
    for source, header in list_includes(root):
        graph[source.parent].add(header.parent)
        if LAYERS.index(header.parts[0]) > LAYERS.index(source.parts[0]):
            violations.append(f"{source} includes {header}, which is in a higher layer")
        elif header.parent in HOOKED_DIRECTORIES:
            violations.append(f"{source} includes {header}; use libmini_mpi/core/hooks.h")
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        violations.append("include cycle: " + " -> ".join(map(str, reversed(error.args[1]))))
    return violations


if __name__ == "__main__":
    sys.exit("\n".join(find_violations(Path(sys.argv[1]))) or None)
