"""The three Fortran bindings, as programs in tests/fortran use them."""

import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.support.launching import BUILD, MPICC, MPIEXEC, SOURCE, run_command

MPIFORT = BUILD / "bin/mpifort"
LIBRARY = BUILD / "lib/libmini_mpi_fortran.a"
PROGRAMS = SOURCE / "tests/fortran"
BINDINGS = ["include 'mpif.h'", "use mpi", "use mpi_f08"]
LINK_MODES: list[list[str]] = [[], ["-static"]]

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 4.4)
project(found Fortran)
find_package(MPI REQUIRED)
message("${MPI_Fortran_HAVE_F77_HEADER} ${MPI_Fortran_HAVE_F90_MODULE} \
${MPI_Fortran_HAVE_F08_MODULE}")
add_executable(classic classic.f)
target_link_libraries(classic MPI::MPI_Fortran)
"""


class Fortran(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.scratch = Path(directory.name)

    def run_checked(self, *command: object, env: dict[str, str] | None = None) -> str:
        result = run_command(*command, cwd=self.scratch, env=env)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def compile_c(self, name: str) -> str:
        self.run_checked(MPICC, "-c", PROGRAMS / f"{name}.c")
        return f"{name}.o"

    def check_program(self, source: str, *arguments: str) -> None:
        self.run_checked(MPIFORT, "-O2", "-c", PROGRAMS / source, "-o", "program.o")
        for link_flags in LINK_MODES:
            with self.subTest(link_flags=link_flags):
                self.run_checked(MPIFORT, "program.o", *arguments, *link_flags, "-o", "program")
                self.run_checked(MPIEXEC, "-n", 3, "./program")

    def test_mpif_h_binding(self) -> None:
        self.check_program("classic.f")

    def test_mpi_module_binding(self) -> None:
        self.check_program("module.f90", self.compile_c("module"))

    def test_mpi_f08_binding(self) -> None:
        self.check_program("f08.f90")

    def test_array_sections(self) -> None:
        self.check_program("sections.f90")

    def test_array_section_errors(self) -> None:
        for call, message in (
                ("MPI_Irecv(a(::2), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)",
                 "buf is an array section of 12 bytes, but its count of 4"),
                ("MPI_Win_create(a(::2), 12_8, 4, MPI_INFO_NULL, MPI_COMM_SELF, win)",
                 "base must have 12 contiguous bytes"),
                ("MPI_Buffer_attach(a(::2), 12)", "buffer must have 12 contiguous bytes")):
            (self.scratch / "wrong.f90").write_text(
                "use mpi_f08\ninteger a(6)\ntype(MPI_Request) request\ntype(MPI_Win) win\n"
                f"call MPI_Init()\ncall {call}\nend\n")
            self.run_checked(MPIFORT, "wrong.f90")
            result = run_command("./a.out", cwd=self.scratch)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(message, result.stderr)

    def test_attribute_values_are_freed(self) -> None:
        self.check_program("attributes.f90", self.compile_c("attributes"))

    def test_state_is_shared_across_shared_objects(self) -> None:
        (self.scratch / "hidden.map").write_text("{ global: plugin_*; local: *; };")
        (self.scratch / "calls.map").write_text("{ global: plugin_*; mpi_*; local: *; };")
        self.run_checked(MPICC, PROGRAMS / "plugin_host.c", "-o", "host")
        self.run_checked(MPIFORT, "-c", "-fPIC", PROGRAMS / "plugin.f90")
        hidden, symbolic = "-Wl,--version-script=hidden.map", "-Wl,-Bsymbolic"
        libraries: dict[str, list[str]] = {
            "plain": [], "symbolic": [symbolic], "hidden": [hidden, "-Wl,--gc-sections"],
            "calls": ["-Wl,--version-script=calls.map"],
            "on_plain": ["./plain.so"], "on_symbolic": ["./symbolic.so", symbolic],
            "on_calls": ["./calls.so", hidden]}
        for name, flags in libraries.items():
            self.run_checked(MPIFORT, "-shared", "plugin.o", *flags, "-o", f"{name}.so")
        paths = [f"./{name}.so" for name in libraries]
        for scope in ("local", "global"):
            for order in (paths, paths[::-1]):
                with self.subTest(scope=scope, order=order):
                    self.run_checked(MPIEXEC, "-n", 2, "./host", scope, *order)

    def test_timers_with_default_real_8(self) -> None:
        for binding in BINDINGS:
            (self.scratch / "timers.f90").write_text(
                f"{binding}\nreal(8) t(4)\ncall MPI_Init(ierror)\n"
                "t = [real(8) :: MPI_Wtime(), PMPI_Wtime(), MPI_Wtick(), PMPI_Wtick()]\n"
                "if (.not. all(t > 0) .or. t(2) < t(1) .or. t(3) /= t(4)) error stop\n"
                "call MPI_Finalize(ierror)\nend\n")
            self.run_checked(MPIFORT, "-fdefault-real-8", "timers.f90")
            self.run_checked("./a.out")

    def test_default_integer_8_is_rejected(self) -> None:
        compiler = [*self.run_checked(MPIFORT, "--showme:command").split(), f"-I{BUILD}/include"]
        cases = [([str(MPIFORT)], binding, "-fdefault-integer-8 is not supported")
                 for binding in BINDINGS]
        cases.append((compiler, BINDINGS[0], "fdefault_integer_8_unsupported"))
        for command, binding, message in cases:
            (self.scratch / "wide.f90").write_text(f"{binding}\nend\n")
            result = run_command(*command, "-fdefault-integer-8", "-c", "wide.f90",
                                 cwd=self.scratch)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(message, result.stderr)

    def test_alternative_name_manglings(self) -> None:
        for flag in ("-fno-underscoring", "-fsecond-underscore"):
            self.run_checked(MPIFORT, flag, PROGRAMS / "classic.f", "-o", "program")
            self.run_checked(MPIEXEC, "-n", 3, "./program")

    def test_header_is_standard_in_both_forms(self) -> None:
        program = "      implicit none\n      include 'mpif.h'\n      end\n"
        for name in ("fixed.f", "free.f90"):
            (self.scratch / name).write_text(program)
            self.run_checked(MPIFORT, "-std=f95", "-Wall", "-Werror", "-fsyntax-only", name)

    def test_f08_checks_types(self) -> None:
        (self.scratch / "wrong.f90").write_text("use mpi_f08\ncall MPI_Barrier(MPI_REAL)\nend\n")
        self.assertIn("mpi_barrier",
                      run_command(MPIFORT, "-c", "wrong.f90", cwd=self.scratch).stderr)

    def test_abort_flushes_units(self) -> None:
        (self.scratch / "abort.f90").write_text(
            "use mpi_f08\ncall MPI_Init()\nwrite(9, *) 'record'\n"
            "call MPI_Abort(MPI_COMM_WORLD, 7)\nend\n")
        self.run_checked(MPIFORT, "abort.f90")
        self.assertEqual(run_command("./a.out", cwd=self.scratch).returncode, 7)
        self.assertEqual((self.scratch / "fort.9").read_text(), " record\n")

    def test_profiler_intercepts_each_call_once(self) -> None:
        expected = ["Fortran tool 4", "MPI_Irecv_fts 3", "MPI_Isend_f08ts 3",
                    "MPI_Send 1", "MPI_Send 2", "MPI_Send 3"]
        self.run_checked(MPIFORT, "-c", PROGRAMS / "profiled.f90")
        for link_flags in LINK_MODES:
            self.run_checked(MPIFORT, "profiled.o", self.compile_c("tool"), *link_flags, "-o",
                             "linked")
            self.assertEqual(sorted(self.run_checked("./linked").splitlines()), expected)
        self.run_checked(MPIFORT, "profiled.o", "-o", "plain")
        self.run_checked(MPICC, "-shared", "-fPIC", PROGRAMS / "tool.c", "-o", "tool.so")
        output = self.run_checked("./plain", env={"LD_PRELOAD": str(self.scratch / "tool.so")})
        self.assertEqual(sorted(output.splitlines()), expected)

    def test_library_defines_all_manglings(self) -> None:
        symbols = [line.split()[-2:] for line in self.run_checked("nm", "-g", LIBRARY).splitlines()
                   if " " in line]
        weak = {name for kind, name in symbols if kind == "W"}
        header = (BUILD / "include/mpi.h").read_text()
        calls = set(re.findall(r"^\w+ (P?MPI_\w+)\(", header, re.MULTILINE))
        for call in calls:
            if not re.search(r"MPI_T_|_c$|_toint$|_fromint$", call):
                lower = call.lower()
                self.assertLessEqual({call.upper(), lower, f"{lower}_", f"{lower}__"}, weak)
        defined = {name for kind, name in symbols if kind != "U"}  # "w" is a tool's routine
        needed = {name for _, name in symbols if "mpi" in name.lower()} - defined
        self.assertEqual(needed - calls, set())

    def test_cmake_finds_all_bindings(self) -> None:
        (self.scratch / "CMakeLists.txt").write_text(CMAKE_PROJECT)
        shutil.copy(PROGRAMS / "classic.f", self.scratch)
        result = run_command("cmake", f"-DMPI_HOME={BUILD}", ".", cwd=self.scratch)
        self.assertIn("TRUE TRUE TRUE", result.stderr, result.stdout)
        self.run_checked("cmake", "--build", ".")
        self.run_checked(MPIEXEC, "-n", 3, "./classic")

    def test_build_skips_bindings_without_gfortran(self) -> None:
        dry_run = subprocess.check_output(["make", "-n", "FC=missing", f"BUILD={self.scratch}"],
                                          cwd=SOURCE, text=True)
        self.assertIn("no Fortran bindings", dry_run)
        self.assertEqual(re.findall(r"\S*(?:\.f90|libmini_mpi_fortran)", dry_run), [])
