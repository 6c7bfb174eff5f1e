"""Building programs: the wrappers, build systems, an installed prefix and test frameworks."""

import os
import shlex
import shutil
from pathlib import Path
from typing import ClassVar

from tests.support.launching import (BUILD, MPICC, MPIEXEC, PROGRAMS, SOURCE, LaunchTest,
                                     format_sums, run_command)


class Wrappers(LaunchTest):
    def test_query_options(self) -> None:
        include, directory = f"-I{BUILD}/include/mini_mpi", f"{BUILD}/lib/mini_mpi"
        link = f"-L{directory} -Wl,-rpath,{directory} -Wl,--enable-new-dtags -lmini_mpi"
        for arguments, expected in [
                ("-show", f"cc {include} {link}"),
                ("--showme a.c -c", f"cc {include} a.c -c"),
                ("-showme:compile", include), ("--showme:link", link),
                ("-compile-info", f"cc {include}"),
                ("-link-info -cc=clang", f"clang {include} {link}"),
                ("-show -E '-DA=\"$b'", f'cc {include} -E "-DA=\\"\\$b"')]:
            self.assertEqual(self.run_checked(MPICC, *shlex.split(arguments)), expected + "\n")
        self.assertRegex(self.run_checked(MPICC, "--showme:version"), r"^mini_mpi \d+\.\d+\.\d+$")

    def test_compiler_override(self) -> None:
        self.assertEqual(self.run_checked(MPICC, "-v", env={"MINI_MPI_CC": "echo my cc"}),
                         f"my cc -I{BUILD}/include/mini_mpi -v\n")
        self.assert_fails(run_command(MPICC, "a.c", env={"MINI_MPI_CC": "missing"}), 127,
                          "MINI_MPI_CC")
        for variables, compiler in [({"MPICH_CC": "c"}, "c"),
                                    ({"OMPI_CC": "b", "MPICH_CC": "c"}, "b"),
                                    ({"MINI_MPI_CC": "a", "OMPI_CC": "b"}, "a")]:
            self.assertEqual(self.run_checked(MPICC, "-showme:command", env=variables), compiler
                             + "\n")
        self.assertEqual(self.run_checked(MPICC, "-dumpversion", env={"MINI_MPI_CC": str(MPICC)}),
                         self.run_checked("cc", "-dumpversion"))

    def test_static_linking(self) -> None:
        program = self.scratch / "static"
        self.run_checked(MPICC, "-static", PROGRAMS / "launch_scenarios.c", "-lmpi", "-o", program)
        self.assert_lines(run_command(MPIEXEC, "-n", 2, program), format_sums(2))

    def test_missing_package_is_reported(self) -> None:
        result = run_command("sh", SOURCE / "tools/packages.sh", "check", "a=stdio.h",
                             "b=missing.h",
                             "c=sh", "d=missing")
        self.assert_fails(result, 1, "missing: b d\n")


class Installed(LaunchTest):
    """Uses a prefix that was staged with DESTDIR and then moved to a path with a space."""

    prefix: ClassVar[Path]
    path_env: ClassVar[dict[str, str]]

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.prefix = cls.scratch / "my mpi"
        cls.path_env = {"PATH": f"{cls.prefix}/bin:{os.environ['PATH']}"}
        installed = run_command("make", "-C", SOURCE, "-o", "all", "install", f"BUILD={BUILD}",
                                f"DESTDIR={cls.scratch}/stage", "PREFIX=/opt/mini mpi",
                                env={"MAKEFLAGS": ""})
        assert installed.returncode == 0, installed.stderr
        (cls.scratch / "stage/opt/mini mpi").rename(cls.prefix)

    def assert_uses_prefix(self, program: Path) -> None:
        self.assertIn(f"=> {self.prefix}/lib/", self.run_checked("ldd", program))
        self.assert_lines(run_command("mpirun", "-n", 2, program, env=self.path_env),
                          format_sums(2))

    def test_wrappers_and_manuals(self) -> None:
        program = self.scratch / "installed"
        self.run_checked("mpicc", PROGRAMS / "launch_scenarios.c", "-o", program, env=self.path_env)
        self.assert_uses_prefix(program)
        self.run_checked("sh", "-c",
                         f'eval "$(mpicc -show {PROGRAMS}/launch_scenarios.c -o {program})"',
                         env=self.path_env)
        self.assert_uses_prefix(program)
        self.assertIn("MPIEXEC 1", (self.prefix / "share/man/man1/mpirun.1").read_text())
        for command in (self.prefix / "bin").iterdir():
            self.assertIn(command.name.replace("-", r"\-"),
                          (self.prefix / f"share/man/man1/{command.name}.1").read_text())

    def test_autoconf_link_check(self) -> None:
        self.run_checked("mpicc", "-xc", "-", "-lmpi", "-o", self.scratch / "conftest",
                         env=self.path_env,
                         input="char MPI_Init(); int main() { return MPI_Init(); }")

    def test_pkg_config(self) -> None:
        flags = self.run_checked("pkg-config", "--cflags", "--libs", "mpi",
                                 env={"PKG_CONFIG_PATH": f"{self.prefix}/lib/pkgconfig"})
        self.run_checked("cc", PROGRAMS / "launch_scenarios.c", *shlex.split(flags), "-o",
                         self.scratch / "pc")
        self.assert_uses_prefix(self.scratch / "pc")

    def test_other_packages_in_prefix_override_nothing(self) -> None:
        project, program = self.scratch / "project", self.scratch / "versions"
        for version, prefix in enumerate([self.prefix, project]):
            for directory in "include", "lib":
                (prefix / directory).mkdir(parents=True, exist_ok=True)
            (prefix / "include/other.h").write_text(f"#define HEADER_VERSION {version}\n")
            self.run_checked("cc", "-shared", "-xc", "-", "-o", prefix / "lib/libother.so",
                             input=f"int get_version(void) {{ return {version}; }}")
        source = self.scratch / "versions.c"
        source.write_text("""
            #include <mpi.h>
            #include <other.h>
            int get_version(void);
            int main(void) {
                MPI_Init(0, 0);
                MPI_Finalize();
                return HEADER_VERSION != 1 || get_version() != 1;
            }""")
        pkg_config = {"PKG_CONFIG_PATH": f"{self.prefix}/lib/pkgconfig"}
        for query in ["mpicc", "-show"], ["pkg-config", "--cflags", "--libs", "mpi-c"]:
            flags = shlex.split(self.run_checked(*query, env=self.path_env | pkg_config))
            # Our flags come first, as a build system may put them.
            self.run_checked("cc", source, *(flag for flag in flags if flag != "cc"),
                             f"-I{project}/include", f"-L{project}/lib",
                             f"-Wl,-rpath,{project}/lib",
                             "-lother", "-o", program)
            self.run_checked(program)
            for search_path in "", f"{project}/lib":
                self.run_checked("mpiexec", "-n", 1, program,
                                 env=self.path_env | {"LD_LIBRARY_PATH": search_path})

    def test_libnuma_is_not_needed(self) -> None:
        for name in "bin/mpiexec", "lib/libmpi_abi.so.1":
            self.assertFalse(b"libnuma" in (self.prefix / name).read_bytes(), name)

    def test_meson(self) -> None:
        project = self.scratch / "meson"
        project.mkdir()
        shutil.copy(PROGRAMS / "launch_scenarios.c", project)
        (project / "meson.build").write_text(
            "project('p', 'c')\nexecutable('program', 'launch_scenarios.c', "
            "dependencies: dependency('mpi', language: 'c', method: 'config-tool'))\n")
        self.run_checked("meson", "setup", "build", cwd=project, env=self.path_env)
        self.run_checked("ninja", "-C", project / "build")
        self.assert_uses_prefix(project / "build/program")

    def test_cmake_config_package(self) -> None:
        project = self.scratch / "config"
        project.mkdir()
        (project / "ranks.f90").write_text(
            "use mpi_f08\ncall MPI_Init()\ncall MPI_Finalize()\nend\n")
        (project / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.25)
            project(config C Fortran)
            foreach(version 999 0.0.1...0.0.2 0.0.1...<0.1)
              find_package(mini_mpi ${{version}} CONFIG QUIET)
              if(mini_mpi_FOUND)
                message(FATAL_ERROR "version ${{version}} was accepted")
              endif()
            endforeach()
            find_package(mini_mpi 0.1 CONFIG REQUIRED)
            find_package(mini_mpi CONFIG REQUIRED)
            add_executable(program "{PROGRAMS}/launch_scenarios.c")
            target_link_libraries(program mini_mpi::mini_mpi)
            install(TARGETS program)
            add_executable(ranks ranks.f90)
            target_link_libraries(ranks mini_mpi::fortran)
            enable_testing()
            add_test(NAME ranks COMMAND mini_mpi::mpiexec -n 2 $<TARGET_FILE:ranks>)
            """)
        build = project / "build"
        self.run_checked("cmake", "-S", project, "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}",
                         f"-DCMAKE_INSTALL_PREFIX={project}")
        self.run_checked("cmake", "--build", build, "--target", "install", env={"MAKEFLAGS": ""})
        self.run_checked("ctest", "--no-tests=error", "--output-on-failure", cwd=build)
        self.assert_uses_prefix(project / "bin/program")

    def test_cmake_ctest_and_googletest(self) -> None:
        build = self.scratch / "cmake"
        self.run_checked("cmake", "-S", SOURCE / "examples/testing", "-B", build,
                         f"-DMPI_HOME={self.prefix}")
        self.run_checked("cmake", "--build", build, env={"MAKEFLAGS": ""})
        self.assertIn("100% tests passed out of 2", self.run_checked("ctest", cwd=build))
        self.assertIn(f"=> {self.prefix}/lib/", self.run_checked("ldd", build / "sum_gtest"))


class Embedding(LaunchTest):
    def build_program(self, wrapper: str, name: str, text: str, *flags: str) -> Path:
        (self.scratch / name).write_text(f"#include <mini_mpi.h>\n#include <stdio.h>\n{text}")
        program = (self.scratch / name).with_suffix("")
        self.run_checked(BUILD / "bin" / wrapper, name, *flags, "-o", program, cwd=self.scratch)
        return program

    def test_failed_assertion_reports_rank_file_and_line(self) -> None:
        source, program = PROGRAMS / "failing_cmocka.c", self.scratch / "failing"
        self.run_checked(MPICC, "-std=c99", "-Wall", "-Wextra", "-Werror", source, "-lcmocka",
                         "-o", program)
        line = source.read_text().splitlines().index("    assert_false(is_rank_2(state));") + 1
        result = run_command(program, env={"CMOCKA_MESSAGE_OUTPUT": "xml"})
        self.assertEqual(result.returncode, 2)
        self.assertIn('tests="4" failures="2" errors="0" skipped="1"', result.stdout)
        self.assertIn(f"failed on rank 2 of 4\n{source}:{line}: error", result.stdout)
        self.assertIn("on 3 ranks: rank 2 was killed by signal 11", result.stdout)
        self.assertIn(f"failed on rank 2 of 4\n[   LINE   ] --- {source}:{line}:",
                      run_command(program, env={"CMOCKA_ERROR_OUTPUT": "stderr"}).stderr)

    def test_ranks_use_openmp_after_the_caller_did(self) -> None:
        program = self.build_program("mpicc", "openmp.c", """
            static int count_threads(void *unused) {
                int threads = 0;
                #pragma omp parallel num_threads(3) reduction(+: threads)
                threads++;
                return threads != 3;
            }
            int main(void) { return count_threads(0) || mini_mpi_run(2, count_threads, 0); }
            """, "-fopenmp")
        self.run_checked(program, env={"MINI_MPI_TIMEOUT": "20"})

    def test_deadlock_is_detected_with_idle_openmp_pool_after_stdin_read(self) -> None:
        program = self.build_program("mpicc", "pool.c", """
            int main(void) {
                int rank, threads = 0;
                MPI_Init_thread(0, 0, MPI_THREAD_FUNNELED, &(int){0});
                MPI_Comm_rank(MPI_COMM_WORLD, &rank);
                #pragma omp parallel num_threads(3) reduction(+: threads)
                threads++;
                if (rank == 0 && getchar() == 'x')
                    MPI_Send(&threads, 1, MPI_INT, 1, 1, MPI_COMM_WORLD);
                MPI_Recv(&threads, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                MPI_Recv(&threads, 1, MPI_INT, 1 - rank, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            }
            """, "-fopenmp")
        result = run_command("sh", "-c", '(sleep 0.6; echo x) | "$0" -n 2 "$1"', MPIEXEC, program)
        self.assert_fails(result, 123, "from rank 0 with tag 2")

    def test_gcov_counts_lines_of_ranks(self) -> None:
        program = self.build_program("mpicc", "covered.c", """
            static int rank_main(void *unused) {
                return 0;
            }
            int main(void) { return mini_mpi_run(3, rank_main, 0); }
            """, "--coverage")
        self.run_checked(program)
        self.assertRegex(self.run_checked("gcov", "-t", "covered.c", cwd=self.scratch),
                         r" 3: +\d+: +return 0;")

    def test_exception_does_not_propagate_to_caller(self) -> None:
        program = self.build_program("mpicxx", "throws.cpp", """
            int main() {
                try {
                    printf("status %d\\n", mini_mpi_run(1, [](void *) -> int { throw 1; }, 0));
                } catch (int) {
                    puts("caught");
                }
            }""")
        self.assertEqual(run_command(program).stdout, "status 134\n")
