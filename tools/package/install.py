"""Copies a build to a prefix, or removes it again.

Usage: python3 -m tools.package.install install BUILD PREFIX | uninstall PREFIX
"""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

INSTALLED_DIRECTORIES = ("bin", "include", "lib", "share")
# Maps each installed path to its checksum, so that uninstalling needs no build.
MANIFEST = "share/mini_mpi/manifest.json"


def list_files(directory: Path) -> list[Path]:
    """Returns the regular files and symbolic links below `directory`."""
    return sorted(path for path in directory.rglob("*") if path.is_symlink() or path.is_file())


def compute_checksum(path: Path) -> str:
    """Follows links: another MPI's `mpic++` may have the same target name as ours."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def copy_file(source: Path, destination: Path) -> None:
    """Replaces `destination` instead of overwriting it, since a running job may have it mapped."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.unlink(missing_ok=True)
    shutil.copyfile(source, destination, follow_symlinks=False)
    if not source.is_symlink():
        destination.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)


def copy_build(build: Path, prefix: Path) -> list[Path]:
    """Returns the copied paths, relative to `prefix`."""
    paths = [path.relative_to(build)
             for directory in INSTALLED_DIRECTORIES for path in list_files(build / directory)]
    for path in paths:
        copy_file(build / path, prefix / path)
    return paths


def install_build(build: Path, prefix: Path) -> None:
    if prefix.resolve() == build.resolve():
        sys.exit(f"PREFIX is {prefix}, which is the build directory; name another directory")
    # An earlier installation may have files that this build lacks.
    if (prefix / MANIFEST).exists():
        remove_installation(prefix)
    checksums = {str(path): compute_checksum(prefix / path) for path in copy_build(build, prefix)}
    (prefix / MANIFEST).parent.mkdir(parents=True, exist_ok=True)
    (prefix / MANIFEST).write_text(json.dumps(checksums, indent=0) + "\n")


def remove_installation(prefix: Path) -> set[str]:
    """Returns the paths that remain because their content changed after the installation."""
    if not (prefix / MANIFEST).exists():
        sys.exit(f"cannot uninstall: {prefix / MANIFEST} does not exist; "
                 "pass the PREFIX and DESTDIR that `make install` had")
    checksums: dict[str, str] = json.loads((prefix / MANIFEST).read_text())
    # Another MPI can install any path that lacks our name. Compare while links have their targets.
    replaced = {name for name, checksum in checksums.items()
                if "mini_mpi" not in name and (prefix / name).exists()
                and compute_checksum(prefix / name) != checksum}
    for name in [*sorted(checksums.keys() - replaced), MANIFEST]:
        (prefix / name).unlink(missing_ok=True)
        for parent in Path(name).parents:
            directory = prefix / parent
            if "mini_mpi" in parent.parts and directory.is_dir() and not any(directory.iterdir()):
                directory.rmdir()
    return replaced


def main() -> None:
    action, *build, prefix = sys.argv[1:]
    os.umask(0o022)
    try:
        if action == "install":
            install_build(Path(*build), Path(prefix))
            print(f"Installed mini_mpi in {prefix}")
        else:
            for name in sorted(remove_installation(Path(prefix))):
                print(f"Not removing {Path(prefix, name)}, which changed after it was installed")
            print(f"Removed mini_mpi from {prefix}")
    except OSError as error:
        sys.exit(f"cannot {action} with PREFIX = {prefix}: {error}")


if __name__ == "__main__":
    main()
