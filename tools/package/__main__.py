"""Writes a .deb and a relocatable tarball to BUILD/package. Run it in the source directory.

Usage: python3 -m tools.package BUILD VERSION MAINTAINER [COMPILER_PATH...]
Fails if a packaged file names the source directory, BUILD or a COMPILER_PATH.
"""

import os
import platform
import re
import shutil
import sys
import tempfile
from pathlib import Path

from tools.package import debian
from tools.package.staging import run_tool, stage_prefix

TARBALL_INSTRUCTIONS = """\
mini_mpi {version}. This directory can be moved. To use it, put its bin directory first in PATH.

It needs these Debian packages, or their equivalents: {dependencies}
Compiling programs also needs gcc and libc6-dev, g++ for C++, gfortran for Fortran, and
liburing-dev for static linking.

The manual and the examples are in share/doc/mini_mpi.
"""


def build_tarball(prefix: Path, output_directory: Path, version: str, dependencies: str) -> Path:
    name = f"mini_mpi-{version}-linux-{platform.machine()}"
    tarball = output_directory / f"{name}.tar.gz"
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(prefix, Path(directory, name), symlinks=True)
        Path(directory, name, "INSTALL").write_text(
            TARBALL_INSTRUCTIONS.format(version=version, dependencies=dependencies))
        run_tool("tar", "--create", "--gzip", "--sort=name", "--owner=0", "--group=0",
                 "--numeric-owner", "--file", tarball, "--directory", directory, name)
    return tarball


def main() -> None:
    build_name, version, maintainer, *compiler_paths = sys.argv[1:]
    if not re.fullmatch(r"\S.* <\S+@\S+>", maintainer):
        sys.exit(f"MAINTAINER is '{maintainer}', but must have the form 'NAME <EMAIL>'; "
                 "set it, or git's user.name and user.email")
    os.umask(0o022)
    build = Path(build_name).resolve()
    output_directory = build / "package"
    output_directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory, "debian", debian.PACKAGE_NAME)
        prefix = root / debian.PREFIX
        stage_prefix(build, prefix, [os.getcwd(), str(build), *compiler_paths])
        dependencies = debian.compute_dependencies(root)
        print(build_tarball(prefix, output_directory, version, dependencies))
        print(debian.build_deb(root, output_directory, version, maintainer, dependencies))


if __name__ == "__main__":
    main()
