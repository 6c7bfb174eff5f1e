"""mpi.h, the library's symbols, the profiling interface and the API table's generator."""

import re
import sys
import tempfile
import unittest
from pathlib import Path

from tests.support.launching import BUILD, MPICC, MPIEXEC, PROGRAMS, SOURCE, run_command
from tools.bindings.table import TableError, read_chapter

ABI_CALLS = 664
PROFILER = SOURCE / "examples/profiler.c"


class AbiTest(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.scratch = Path(directory.name)

    def run_command(self, *command: object, stdin: str = "") -> str:
        result = run_command(*command, input=stdin)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def test_header_compiles_in_every_language(self) -> None:
        program = """#include <mpi.h>
            int main(void) {
                MPI_Aint extent;
                MPI_Fint number = MPI_Comm_c2f(MPI_COMM_WORLD);
                MPI_Request request = MPI_REQUEST_NULL;
                MPI_Comm comm = MPI_Comm_f2c(number);
                MPI_Type_extent(MPI_INT, &extent);
                MPI_Dist_graph_create(comm, 0, 0, 0, 0, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm);
                return MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
            }\n"""
        for compiler in ("gcc", "clang-22"):
            for standard in ("c89", "c99", "c11", "c23", "c++98", "c++20", "c++23"):
                with self.subTest(compiler=compiler, standard=standard):
                    self.run_command(compiler, "-x", "c++" if "+" in standard else "c",
                                     *["-Wold-style-cast"] * ("+" in standard),
                                     f"-std={standard}", "-O2", "-pedantic", "-Wall", "-Wextra",
                                     "-Werror", f"-I{BUILD}/include", "-S", "-o", "-", "-",
                                     stdin=program)

    def test_libraries_export_only_abi_and_extensions(self) -> None:
        calls = re.findall(r"^\w+ (MPI_\w+)\(", (BUILD / "include/mpi.h").read_text(), re.M)
        self.assertEqual(len(set(calls)), ABI_CALLS)
        expected = {call: "W" for call in calls} | {f"P{call}": "T" for call in calls}
        for library, scope in (("libmpi_abi.so.1", "-D"), ("libmini_mpi.a", "-g")):
            nm_output = self.run_command("nm", scope, "--defined-only", BUILD / "lib" / library)
            symbols = {name: kind for kind, name in re.findall(r" (\w) (\S+)$", nm_output, re.M)
                       if not re.match("mini_mpi_|P?MPIX_", name)}
            self.assertEqual(symbols.items() ^ expected.items(), set(), library)

    def test_gcc_and_clang_export_weak_aliases(self) -> None:
        for compiler in ("gcc", "clang-22"):
            self.run_command(compiler, "-std=c23", "-D_GNU_SOURCE", "-fvisibility=hidden",
                             f"-I{SOURCE}", f"-I{BUILD}/include", f"-I{BUILD}/generated", "-c",
                             BUILD / "generated/init.c", "-o", self.scratch / "init.o")
            self.assertRegex(self.run_command("readelf", "-sW", self.scratch / "init.o"),
                             r"WEAK +DEFAULT +\d+ MPI_Init\n", compiler)

    def test_soname_is_standard(self) -> None:
        self.assertIn("soname: [libmpi_abi.so.1]",
                      self.run_command("readelf", "-d", BUILD / "lib/libmini_mpi.so"))

    def test_static_tls_fits_dlopen_reserve(self) -> None:
        """All libraries that a process opens share a reserve of about 1.5 kB."""
        library = BUILD / "lib/libmpi_abi.so.1"
        size, = re.findall(r"TLS +(?:\S+ +){4}(\S+)", self.run_command("readelf", "-lW", library))
        self.assertLessEqual(int(size, 16), 256)
        self.run_command(sys.executable, "-c", f"import ctypes; mpi = ctypes.CDLL('{library}');"
                         "exit(mpi.MPI_Init(None, None) or mpi.MPI_Finalize())")

    def assert_profiled(self, *command: object) -> None:
        self.assertEqual(re.findall(r"(\w+): (\d+) calls",
                                    self.run_command(MPIEXEC, "-n", 2, *command)),
                         [("MPI_Send", "1"), ("MPI_Recv", "1"), ("MPI_Allreduce", "2")])

    def test_linked_profiler_intercepts_only_user_calls(self) -> None:
        program = self.scratch / "program"
        self.run_command(MPICC, PROGRAMS / "profiled.c", PROFILER, "-o", program)
        self.assert_profiled(program)

    def test_profiler_links_with_static_library(self) -> None:
        program = self.scratch / "program"
        flags = run_command("pkg-config", "--static", "--cflags", "--libs", "mini_mpi",
                            env={"PKG_CONFIG_PATH": f"{BUILD}/lib/pkgconfig"}).stdout
        self.run_command("cc", PROGRAMS / "profiled.c", PROFILER, "-o", program,
                         *flags.replace("-lmini_mpi", "-l:libmini_mpi.a").split())
        self.assertNotIn("libmpi_abi", self.run_command("readelf", "-d", program))
        self.assert_profiled(program)

    def test_preloaded_profiler_intercepts_calls(self) -> None:
        program, tool = self.scratch / "program", self.scratch / "profiler.so"
        self.run_command(MPICC, PROGRAMS / "profiled.c", "-o", program)
        self.run_command(MPICC, "-shared", "-fPIC", PROFILER, "-o", tool)
        self.assert_profiled("-x", f"LD_PRELOAD={tool}", program)

    def test_support_page_is_current(self) -> None:
        self.assertEqual((SOURCE / "docs/api.md").read_text(),
                         (BUILD / "generated/api.md").read_text(), "run `make docs`")

    def test_missing_function_fails_build(self) -> None:
        api = self.scratch / "libmini_mpi/api"
        api.mkdir(parents=True)
        (api / "constants.txt").touch()
        (api / "new.api").write_text("# Title\n\nDefined(comm)\nMissing(comm)\n"
                                     "Omitted(comm) unsupported\n")
        (api / "new.c").write_text("int mpi_defined(struct comm *comm)\n")
        result = run_command(sys.executable, "-B", "-m", "tools.bindings", "out", cwd=self.scratch,
                             env={"PYTHONPATH": str(SOURCE)})
        self.assertEqual(result.returncode, 1)
        self.assertIn("defines mpi_missing. ", result.stderr)

    def test_table_error_reports_file_and_line(self) -> None:
        table = self.scratch / "bad.api"
        for entry, message in (("A(cuont n)", "cuont n"), ("A(buffer a:b)", "3 names"),
                               ("A(comm) colective", "colective"), ("A(comm", "expected Name")):
            table.write_text(f"# Title\n\n{entry}\n")
            with self.assertRaisesRegex(TableError, f"bad.api:3: .*{message}"):
                read_chapter(table)
