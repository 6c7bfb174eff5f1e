"""Makes a copy of the build that contains no path of the build machine."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tools.package.install import copy_build, copy_file, list_files

DOCUMENTATION_DIRECTORY = "share/doc/mini_mpi"
DOCUMENTATION_PATTERNS = ("*.md", "docs/*.md", "docs/figures/*.svg", "examples/*.c",
                          "examples/testing/*.*")
ELF_MAGIC = b"\x7fELF"
ARCHIVE_MAGIC = b"!<arch>\n"


def run_tool(*command: str | Path, cwd: Path | None = None) -> str:
    """Returns the command's output. Exits if the command fails."""
    result = subprocess.run(command, cwd=cwd, env={**os.environ, "LC_ALL": "C"},
                            capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}{command[0]} failed with exit status {result.returncode}")
    return result.stdout.strip()


def find_files_with_magic(prefix: Path, *magic_numbers: bytes) -> list[Path]:
    return [path for path in list_files(prefix)
            if not path.is_symlink() and path.read_bytes().startswith(magic_numbers)]


def remove_absolute_rpaths(binary: Path) -> None:
    """Keeps only the entries of DT_RPATH or DT_RUNPATH that are relative to $ORIGIN."""
    match = re.search(r"\((RPATH|RUNPATH)\).*?\[(.*)\]", run_tool("readelf", "-d", binary))
    if not match:
        return
    entries = [entry for entry in match[2].split(":") if re.match(r"\$\{?ORIGIN", entry)]
    # --set-rpath overwrites the old string, which --remove-rpath alone would leave in .dynstr.
    run_tool("patchelf", *(["--force-rpath"] if match[1] == "RPATH" else []),
             "--set-rpath", ":".join(entries), binary)
    if not entries:
        run_tool("patchelf", "--remove-rpath", binary)


def check_paths_absent(prefix: Path, build_paths: list[str]) -> None:
    for path in list_files(prefix):
        content = os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
        for build_path in map(os.fsencode, build_paths):
            pattern = rb"(?<![\w./}-])" + re.escape(build_path) + rb"(?![\w.-])"
            if build_path in content and re.search(pattern, content):
                sys.exit(f"cannot package {path.relative_to(prefix)}: it contains "
                         f"{os.fsdecode(build_path)}, a path of the build machine")


def stage_prefix(build: Path, prefix: Path, build_paths: list[str]) -> None:
    copy_build(build, prefix)
    # Debug information names the source and compiler directories. Symbols stay, for backtraces.
    run_tool("strip", "--strip-debug", "--enable-deterministic-archives",
             *find_files_with_magic(prefix, ELF_MAGIC, ARCHIVE_MAGIC))
    for binary in find_files_with_magic(prefix, ELF_MAGIC):
        remove_absolute_rpaths(binary)
    check_paths_absent(prefix, build_paths)
    for pattern in DOCUMENTATION_PATTERNS:
        for path in Path().glob(pattern):
            copy_file(path, prefix / DOCUMENTATION_DIRECTORY / path)
