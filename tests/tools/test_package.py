"""`make package`: the .deb and the tarball."""

import gzip
import os
import shutil
import subprocess
from pathlib import Path
from typing import ClassVar

from tests.support.launching import (BUILD, PROGRAMS, SOURCE, LaunchTest, Result, format_sums,
                                     run_command)
from tools.package.install import copy_build, list_files

COMPILER_RPATH = "/opt/compiler/lib"
GIT_IDENTITY = {"GIT_CONFIG_COUNT": "2",
                "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "The project's builders",
                "GIT_CONFIG_KEY_1": "user.email", "GIT_CONFIG_VALUE_1": "builders@example.org"}


def run_make_package(build: Path, *variables: str) -> Result:
    return run_command("make", "-C", SOURCE, "-o", "all", "run-package", f"BUILD={build}",
                       *variables, env={"MAKEFLAGS": "", **GIT_IDENTITY})


def compile_library(path: Path, source: str, *flags: str | Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-g", "-shared", "-fPIC", f"-Wl,-soname,{path.name},--no-as-needed",
                    *flags, "-xc", "-", "-o", path], input=source, text=True, check=True)


class Packages(LaunchTest):
    """Packages a copy of the build that has further libraries in lib/mini_mpi."""

    deb: ClassVar[Path]
    deb_root: ClassVar[Path]
    tarball_prefix: ClassVar[Path]

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        build = cls.scratch / "build"
        copy_build(BUILD, build)
        first = build / "lib/mini_mpi/libfirst.so.1"
        compile_library(first, "int first;", f"-Wl,--enable-new-dtags,-rpath,{COMPILER_RPATH}")
        compile_library(first.with_name("libsecond.so.2"),
                        "extern int first; int *second = &first;", first,
                        f"-Wl,--disable-new-dtags,-rpath,{COMPILER_RPATH}:$ORIGIN")
        first.with_name("libalias.so.1").symlink_to(first.name)
        result = run_make_package(build)
        assert result.returncode == 0, result.stderr

        [cls.deb] = build.glob("package/*.deb")
        [tarball] = build.glob("package/*.tar.gz")
        cls.deb_root, cls.tarball_prefix = cls.scratch / "deb", cls.scratch / "my mpi"
        cls.tarball_prefix.mkdir()
        subprocess.run(["dpkg-deb", "--raw-extract", cls.deb, cls.deb_root], check=True)
        subprocess.run(["tar", "-xf", tarball, "--strip-components=1", "-C", cls.tarball_prefix],
                       check=True)

    def get_control_field(self, name: str) -> str:
        return self.run_checked("dpkg-deb", "--field", self.deb, name).strip()

    def test_commands_build_and_run_a_program(self) -> None:
        program = self.scratch / "program"
        for directory, suffix in [(self.tarball_prefix, ""), (self.deb_root / "usr", ".mini_mpi")]:
            self.run_checked(directory / f"bin/mpicc{suffix}", PROGRAMS / "launch_scenarios.c",
                             "-o", program)
            self.assertIn(f"=> {directory}/lib/", self.run_checked("ldd", program))
            self.assert_lines(run_command(directory / f"bin/mpiexec{suffix}", "-n", 2, program),
                              format_sums(2))

    def test_no_file_names_a_build_machine_path(self) -> None:
        compiler_directory = os.path.dirname(self.run_checked("cc", "-print-libgcc-file-name"))
        build_paths = [f"{SOURCE}/", f"{SOURCE}\0", str(self.scratch), COMPILER_RPATH,
                       os.path.normpath(compiler_directory)]
        for path in list_files(self.tarball_prefix) + list_files(self.deb_root):
            content = path.read_bytes() if path.is_file() else b""
            if path.suffix in (".mod", ".gz"):
                content = gzip.decompress(content)
            self.assertEqual([name for name in build_paths if name.encode() in content], [], path)

    def test_private_libraries_keep_links_and_relative_rpath(self) -> None:
        for prefix in self.tarball_prefix, self.deb_root / "usr/lib/mini_mpi":
            directory = prefix / "lib/mini_mpi"
            self.assertEqual(os.readlink(directory / "libalias.so.1"), "libfirst.so.1")
            self.assertNotIn("PATH)",
                             self.run_checked("readelf", "-d", directory / "libfirst.so.1"))
            self.assertRegex(self.run_checked("readelf", "-d", directory / "libsecond.so.2"),
                             r"\(RPATH\).*\[\$ORIGIN\]")

    def test_dependencies_are_declared(self) -> None:
        dependencies = self.get_control_field("Depends")
        self.assertRegex(dependencies, r"^libc6 \(>= [\d.]+\), liburing2 \(>= [\d.]+\)$")
        self.assertIn(dependencies, (self.tarball_prefix / "INSTALL").read_text())

    def test_maintainer_is_the_git_identity(self) -> None:
        self.assertEqual(self.get_control_field("Maintainer"),
                         "The project's builders <builders@example.org>")

    def test_deb_has_no_path_of_another_mpi(self) -> None:
        paths = [str(path.relative_to(self.deb_root)) for path in list_files(self.deb_root / "usr")]
        self.assertIn("usr/bin/mini-mpi", paths)
        self.assertEqual([path for path in paths
                          if "mini_mpi" not in path and "mini-mpi" not in path], [])

    def test_other_mpi_stays_the_default_until_ours_is_selected(self) -> None:
        root = self.scratch / "system"
        shutil.copytree(self.deb_root / "usr/bin", root / "usr/bin")
        for directory in "etc/alternatives", "var/lib/dpkg/alternatives", "var/log":
            (root / directory).mkdir(parents=True)
        (root / "usr/bin/mpiexec.other").touch()
        env = {"DPKG_ROOT": str(root), "DPKG_ADMINDIR": f"{root}/var/lib/dpkg"}
        postinst, prerm = self.deb_root / "DEBIAN/postinst", self.deb_root / "DEBIAN/prerm"
        steps: list[tuple[list[object], str]] = [
            ([postinst, "configure"], "mini_mpi"),
            (["update-alternatives", "--install", "/usr/bin/mpirun", "mpirun",
              "/usr/bin/mpiexec.other", 40,
              "--slave", "/usr/bin/mpiexec", "mpiexec", "/usr/bin/mpiexec.other"], "other"),
            ([postinst, "configure"], "other"),
            (["update-alternatives", "--set", "mpirun", "/usr/bin/mpirun.mini_mpi"], "mini_mpi"),
            ([prerm, "upgrade"], "mini_mpi"),
            ([postinst, "configure"], "mini_mpi"),
            ([prerm, "remove"], "other")]
        for command, expected_suffix in steps:
            self.run_checked(*command, env=env)
            self.assertEqual(os.readlink(root / "etc/alternatives/mpiexec"),
                             f"/usr/bin/mpiexec.{expected_suffix}", command)
        self.assertFalse((root / "usr/bin/mpicc").is_symlink())

    def test_remaining_build_machine_path_is_an_error(self) -> None:
        build = self.scratch / "unportable"
        for path in str(build), str(SOURCE), "/opt/compiler/bin/gfortran":
            compile_library(build / "lib/libpath.so", f'char path[] = "{path}";')
            self.assert_fails(run_make_package(build, "FC=/opt/compiler/bin/gfortran"), 2,
                              f"cannot package lib/libpath.so: it contains {path},")

    def test_invalid_maintainer_is_an_error(self) -> None:
        self.assert_fails(run_make_package(self.scratch / "unused", "MAINTAINER=nobody"), 2,
                          "MAINTAINER is 'nobody'")
