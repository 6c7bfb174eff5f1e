"""Makes the .deb: a private prefix, commands with a suffix, and low-priority alternatives."""

import gzip
import hashlib
import os
from pathlib import Path

from tools.package.install import list_files
from tools.package.staging import (DOCUMENTATION_DIRECTORY, ELF_MAGIC, find_files_with_magic,
                                   run_tool)

PACKAGE_NAME = "mini-mpi"
PREFIX = "usr/lib/mini_mpi"
SUFFIX = ".mini_mpi"
# The link groups of Debian's MPIs, with the master link first.
ALTERNATIVES = {"mpirun": ["mpirun", "mpiexec"],
                "mpi": ["mpicc", "mpicxx", "mpic++", "mpifort", "mpif90", "mpif77"]}
# Below MPICH's 40 and Open MPI's 50.
ALTERNATIVE_PRIORITY = 10

CONTROL = """\
Package: {name}
Version: {version}
Architecture: {architecture}
Maintainer: {maintainer}
Installed-Size: {size_kib}
Depends: {dependencies}
Recommends: gcc | c-compiler, libc6-dev
Suggests: g++, gfortran, liburing-dev
Section: devel
Priority: optional
Description: MPI for one machine
 An MPI library, launcher and compiler wrappers. Ranks are processes over
 shared memory. It can be installed beside Open MPI and MPICH.
"""


def write_file(path: Path, content: bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(mode)


def create_link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def compute_dependencies(root: Path) -> str:
    """Returns the Depends field. `root` must be DIRECTORY/debian/PACKAGE_NAME."""
    write_file(root.parent / "control",
               f"Source: {PACKAGE_NAME}\n\nPackage: {PACKAGE_NAME}\nArchitecture: any\n".encode())
    (root / "DEBIAN").mkdir()
    binaries = find_files_with_magic(root, ELF_MAGIC)
    # With -l, our libmpi.so.40 is found before that of an installed Open MPI.
    search_flags = sorted({f"-l{binary.parent}" for binary in binaries})
    output = run_tool("dpkg-shlibdeps", "-O", *search_flags, *binaries, cwd=root.parents[1])
    return output.removeprefix("shlibs:Depends=")


def add_system_files(root: Path) -> None:
    """Adds the files outside PREFIX. No other MPI has any of their names."""
    prefix = root / PREFIX
    for command in (prefix / "bin").iterdir():
        is_generic = any(command.name in group for group in ALTERNATIVES.values())
        name = command.name + (SUFFIX if is_generic else "")
        create_link(root / "usr/bin" / name, command)
        manual = (prefix / f"share/man/man1/{command.name}.1").read_bytes()
        write_file(root / f"usr/share/man/man1/{name}.1.gz", gzip.compress(manual, mtime=0))
    create_link(root / "usr/share/doc" / PACKAGE_NAME, prefix / DOCUMENTATION_DIRECTORY)
    create_link(root / "usr/lib/cmake/mini_mpi", prefix / "lib/cmake/mini_mpi")
    # pkg-config does not resolve a link when it computes pcfiledir.
    pkg_config = (prefix / "lib/pkgconfig/mini_mpi.pc").read_text()
    write_file(root / "usr/lib/pkgconfig/mini_mpi.pc",
               pkg_config.replace("${pcfiledir}/../..", f"/{PREFIX}").encode())


def add_maintainer_scripts(root: Path) -> None:
    install_commands = remove_commands = ""
    for group, commands in ALTERNATIVES.items():
        master = f"/usr/bin/{commands[0]}"
        install_commands += (f"    update-alternatives --install {master} {group} {master}{SUFFIX} "
                             f"{ALTERNATIVE_PRIORITY}")
        for command in commands:
            if not (root / PREFIX / "bin" / command).exists():
                continue
            for directory, extension in ("/usr/bin", ""), ("/usr/share/man/man1", ".1.gz"):
                link = f"{directory}/{command}{extension}"
                if link != master:
                    install_commands += (f" \\\n        --slave {link} {command}{extension} "
                                         f"{directory}/{command}{SUFFIX}{extension}")
        install_commands += "\n"
        remove_commands += f"    update-alternatives --remove {group} {master}{SUFFIX}\n"
    # An upgrade must not remove the alternatives, which would discard the user's selection.
    for script, actions, body in [("postinst", "configure | abort-*", install_commands),
                                  ("prerm", "remove | deconfigure", remove_commands)]:
        text = f'#!/bin/sh\nset -e\ncase "$1" in {actions})\n{body}esac\n'
        write_file(root / "DEBIAN" / script, text.encode(), 0o755)


def build_deb(root: Path, output_directory: Path, version: str, maintainer: str,
              dependencies: str) -> Path:
    add_system_files(root)
    add_maintainer_scripts(root)
    files = [path for path in list_files(root / "usr") if not path.is_symlink()]
    checksums = "".join(f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n"
                        for path in files)
    write_file(root / "DEBIAN/md5sums", checksums.encode())
    architecture = run_tool("dpkg", "--print-architecture")
    control = CONTROL.format(name=PACKAGE_NAME, version=version, architecture=architecture,
                             maintainer=maintainer, dependencies=dependencies,
                             size_kib=sum(path.stat().st_size for path in files) // 1024)
    write_file(root / "DEBIAN/control", control.encode())
    package = output_directory / f"{PACKAGE_NAME}_{version}_{architecture}.deb"
    run_tool("dpkg-deb", "--root-owner-group", "-Zxz", "-z1", "--build", root, package)
    return package
