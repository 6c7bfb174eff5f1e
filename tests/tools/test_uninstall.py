"""`make uninstall` removes the files that `make install` copied, and no others."""

import tempfile
from pathlib import Path

from tests.support.launching import BUILD, SOURCE, LaunchTest, Result, run_command
from tools.package.install import list_files


class Uninstall(LaunchTest):
    def setUp(self) -> None:
        self.destination = Path(tempfile.mkdtemp(dir=self.scratch))
        self.prefix = self.destination / "my mpi"

    def run_make(self, goal: str, build: Path) -> Result:
        return run_command("make", "-C", SOURCE, "-o", "all", goal, f"BUILD={build}",
                           f"DESTDIR={self.destination}", "PREFIX=/my mpi", env={"MAKEFLAGS": ""})

    def install_build(self, build: Path = BUILD) -> None:
        result = self.run_make("install", build)
        self.assertEqual(result.returncode, 0, result.stderr)

    def uninstall_without_build(self) -> str:
        result = self.run_make("uninstall", self.scratch / "missing")
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def test_other_packages_files_remain(self) -> None:
        self.install_build()
        others = [self.prefix / "bin/other", self.prefix / "lib/mini_mpi/plugin.so"]
        for path in others:
            path.touch()
        self.uninstall_without_build()
        self.assertEqual(list_files(self.prefix), others)
        self.assertEqual(list(self.prefix.rglob("mini_mpi")), [self.prefix / "lib/mini_mpi"])

    def test_files_replaced_by_another_mpi_remain(self) -> None:
        self.install_build()
        replaced = [self.prefix / "bin/mpicxx", self.prefix / "include/mpi.h"]
        for path in replaced:
            path.write_text("another MPI")
        self.assertIn(f"Not removing {replaced[0]},", self.uninstall_without_build())
        self.assertEqual(list_files(self.prefix), [self.prefix / "bin/mpic++", *replaced])

    def test_reinstalling_removes_obsolete_files(self) -> None:
        earlier_build = self.destination / "earlier"
        (earlier_build / "lib").mkdir(parents=True)
        (earlier_build / "lib/libobsolete.so").touch()
        self.install_build(earlier_build)
        self.assertTrue((self.prefix / "lib/libobsolete.so").exists())
        self.install_build()
        self.uninstall_without_build()
        self.assertEqual(list_files(self.prefix), [])

    def test_prefix_without_installation_is_an_error(self) -> None:
        self.assert_fails(self.run_make("uninstall", BUILD), 2,
                          f"{self.prefix}/share/mini_mpi/manifest.json does not exist")

    def test_installing_into_the_build_directory_is_an_error(self) -> None:
        result = run_command("make", "-C", SOURCE, "-o", "all", "install", "DESTDIR=",
                             f"BUILD={self.destination}", f"PREFIX={self.destination}",
                             env={"MAKEFLAGS": ""})
        self.assert_fails(result, 2, "is the build directory")
