"""mpiexec substitutes mini_mpi for other MPI libraries, and rejects those it cannot replace."""

import os
import platform
import shutil
import sys
import unittest
from pathlib import Path
from typing import NamedTuple

from tests.support.launching import (BUILD, MPICC, MPIEXEC, SOURCE, LaunchTest, Result,
                                     run_command)


class Abi(NamedTuple):
    soname: str
    include_directory: Path


STANDARD = Abi("libmpi_abi.so.1", BUILD / "include")
MPICH = Abi("libmpi.so.12", BUILD / "generated/abi/mpich")
DEBIAN_MPICH = Abi("libmpich.so.12", MPICH.include_directory)
OPEN_MPI = Abi("libmpi.so.40", BUILD / "generated/abi/openmpi")
ABIS = [STANDARD, MPICH, DEBIAN_MPICH, OPEN_MPI]

# Like any MPI under the wrong launcher, it makes each process a singleton.
MOCK_MPI = """
    char ompi_mpi_comm_world[512];
    int PMPI_Init(void *argc, void *argv) { return 0; }
    int MPI_Init(void *argc, void *argv) { return 0; }
    int MPI_Comm_size(void *comm, int *size) { *size = 1; return 0; }
    int MPI_Finalize(void) { return 0; }"""
PRINT_SIZE = """
    #include <mpi.h>
    #include <stdio.h>
    int print_size(void) {
        int size;
        MPI_Init(NULL, NULL);
        MPI_Comm_size(MPI_COMM_WORLD, &size);
        printf("size %d\\n", size);
        return MPI_Finalize();
    }"""
MAIN = "int print_size(void); int main(void) { return print_size(); }"
DLOPEN_MAIN = """
    #include <dlfcn.h>
    int main(int argc, char **argv) {
        return ((int (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "print_size"))();
    }"""
REJECTION = "contains an MPI that mini_mpi cannot replace"
ONE_JOB = ["size 2"] * 2
SINGLETONS = ["size 1"] * 2


def run_job(*command: object, **variables: str) -> Result:
    return run_command(MPIEXEC, "-n", 2, *command, env=variables)


def run_script(script: str) -> Result:
    return run_job("sh", "-c", script)


class MockMpiTest(LaunchTest):
    def compile_source(self, name: str, source: str, *flags: object, abi: Abi = STANDARD) -> Path:
        output = self.scratch / name
        output.parent.mkdir(exist_ok=True)
        self.run_checked("cc", "-fPIC", f"-I{abi.include_directory}", f"-I{SOURCE}",
                         "-xc", "-", "-xnone",
                         "-Wl,--no-as-needed,--disable-new-dtags", *flags, "-o", output,
                         input=source)
        return output

    def build_mock(self, soname: str) -> list[object]:
        """Returns the flags that link to a mock MPI and find it by DT_RPATH."""
        library = self.compile_source(f"mock/{soname}.0", MOCK_MPI, "-shared",
                                      f"-Wl,-soname,{soname}")
        if not (library.parent / soname).exists():
            (library.parent / soname).symlink_to(library)
        return [library, f"-Wl,-rpath,{library.parent}"]

    def build_program(self, abi: Abi, *flags: object) -> Path:
        return self.compile_source("program", PRINT_SIZE + MAIN, *flags,
                                   *self.build_mock(abi.soname), abi=abi)

    def build_plugin(self, abi: Abi) -> Path:
        return self.compile_source("plugin.so", PRINT_SIZE, "-shared",
                                   *self.build_mock(abi.soname), abi=abi)

    def build_parent(self) -> Path:
        """Returns an MPI program for MPICH's ABI whose ranks run argv[1] with `system`."""
        return self.compile_source("parent", """
            #include <mpi.h>
            #include <stdlib.h>
            int main(int argc, char **argv) {
                MPI_Init(NULL, NULL);
                int status = system(argv[1]);
                return MPI_Finalize() || status;
            }""", *self.build_mock(MPICH.soname), abi=MPICH)


class Redirection(MockMpiTest):
    def test_rpath_is_overridden(self) -> None:
        for abi in ABIS:
            with self.subTest(abi.soname):
                program = self.build_program(abi)
                self.assert_lines(run_job(program), ONE_JOB)
                self.assert_lines(run_script(f"LD_LIBRARY_PATH=/nowhere {program}; true"), ONE_JOB)
                self.assert_lines(run_job("-genvnone", program), ONE_JOB)
                self.assert_lines(run_job("--allow-foreign-mpi", program), SINGLETONS)

    def test_indirect_dependency_and_dlopen_are_redirected(self) -> None:
        loader = self.compile_source("dlopen", DLOPEN_MAIN)
        for abi in ABIS:
            with self.subTest(abi.soname):
                plugin = self.build_plugin(abi)
                self.assert_lines(run_job(self.compile_source("indirect", MAIN, plugin)), ONE_JOB)
                self.assert_lines(run_job(loader, plugin), ONE_JOB)

    def test_original_library_need_not_exist(self) -> None:
        program = self.build_program(OPEN_MPI)
        shutil.rmtree(self.scratch / "mock")
        self.assert_lines(run_job(program), ONE_JOB)

    def test_soname_of_file_selects_the_abi(self) -> None:
        """mpi4py opens libmpi.so and probes it for Open MPI's symbols."""
        script = """if True:
            import ctypes, sys
            library = ctypes.CDLL(sys.argv[1])
            print(hasattr(library, "MPI_Send"), hasattr(library, "ompi_mpi_comm_self"))"""
        link = self.scratch / "libmpi.so"
        for abi in MPICH, OPEN_MPI:
            link.unlink(missing_ok=True)
            link.symlink_to(str(self.build_mock(abi.soname)[0]))
            for name in link, link.resolve(), link.name:
                self.assert_lines(
                    run_job(sys.executable, "-c", script, name, LD_LIBRARY_PATH=str(self.scratch)),
                    [f"True {abi == OPEN_MPI}"] * 2)

    def test_other_libraries_are_not_redirected(self) -> None:
        library = self.compile_source(
            "libmpi_helpers.so.1",
            '#include <stdio.h>\nint print_size(void) { return !puts("ok"); }',
            "-shared", "-Wl,-soname,libmpi_helpers.so.1")
        program = self.compile_source("user", MAIN, library, "-Wl,-rpath,$ORIGIN")
        self.assert_lines(run_job(program), ["ok"] * 2)

    def test_linked_profiling_tool_is_called(self) -> None:
        for abi in STANDARD, MPICH:
            tool = self.compile_source("tool.so", """
                #include <mpi.h>
                #include <stdio.h>
                int MPI_Init(int *argc, char ***argv) {
                    puts("tool");
                    return PMPI_Init(argc, argv);
                }""", "-shared", abi=abi)
            self.assert_lines(run_job(self.build_program(abi, tool)), ONE_JOB + ["tool"] * 2)

    def test_profiling_tool_is_not_rejected_as_mpi(self) -> None:
        tool = """
            #include <mpi.h>
            int MPI_Init(int *argc, char ***argv) {
                return PMPI_Init_thread(argc, argv, MPI_THREAD_FUNNELED, &(int){0});
            }
            int MPI_Comm_size(MPI_Comm comm, int *size) { return PMPI_Comm_size(comm, size); }"""
        program = self.scratch / "native"
        self.run_checked(MPICC, "-xc", "-", "-o", program, input=tool + PRINT_SIZE + MAIN)
        self.assert_lines(run_job("env", program), ONE_JOB)
        # Some tools also define the PMPI names, to intercept the calls of Fortran bindings.
        library = self.compile_source(
            "tool.so", tool + "int PMPI_Init(int *c, char ***v) { return MPI_Init(c, v); }",
            "-shared", abi=MPICH)
        program = self.build_program(MPICH, library, "-Wl,--allow-shlib-undefined")
        self.assert_lines(run_job(program), ONE_JOB)

    def test_native_program_may_load_unused_foreign_mpi(self) -> None:
        """The program sleeps so that mpiexec's periodic check sees it before MPI_Init."""
        library = self.compile_source("libhelper.so", "int helper;", "-shared",
                                      *self.build_mock(OPEN_MPI.soname))
        program = self.scratch / "native"
        self.run_checked(MPICC, "-xc", "-", "-xnone", "-Wl,--no-as-needed", library, "-o", program,
                         input=PRINT_SIZE + """
                             #include <unistd.h>
                             int main(void) { usleep(400000); return print_size(); }""")
        self.assert_lines(run_job(program), ONE_JOB)
        self.assert_lines(run_job("env", program), ONE_JOB)

    def test_missing_symbol_is_named(self) -> None:
        library = self.compile_source("libmpi.so.40", "int print_size(void) { return 0; }",
                                      "-shared", "-Wl,-soname,libmpi.so.40")
        result = run_job(self.compile_source("user", MAIN, library))
        self.assertEqual(result.returncode, 127)
        self.assertIn("undefined symbol: print_size", result.stderr)

    def test_native_program_gets_no_audit_module(self) -> None:
        program = self.scratch / "native"
        self.run_checked(MPICC, "-xc", "-", "-o", program, input="""
            #include <mpi.h>
            #include <stdlib.h>
            int main(void) {
                MPI_Init(NULL, NULL);
                return MPI_Finalize() || getenv("LD_AUDIT");
            }""")
        self.assert_lines(run_job(program), [])
        self.assert_lines(run_script(f"{MPIEXEC} -n 2 {program}"), [])
        self.build_mock(STANDARD.soname)
        self.assertEqual(run_job(program, LD_LIBRARY_PATH=f"{self.scratch}/mock").returncode, 1)

    def test_prefix_may_contain_separators(self) -> None:
        prefix = self.scratch / "a b:c"
        for directory in "bin", "lib":
            shutil.copytree(BUILD / directory, prefix / directory, symlinks=True,
                            ignore=shutil.ignore_patterns("*.a"))
        self.assert_lines(run_command(prefix / "bin/mpiexec", "-n", 2, "valgrind", "-q",
                                      self.build_program(MPICH)), ONE_JOB)


class DevelopmentTools(MockMpiTest):
    def build_tls_library(self, size: int) -> Path:
        return self.compile_source(f"tls{size}.so", f"""
            static __thread char block[{size}] __attribute__((tls_model("initial-exec")));
            char *get_block(void) {{ return block; }}""", "-shared")

    def test_sanitizers_start(self) -> None:
        for sanitizer in "address", "thread", "leak":
            with self.subTest(sanitizer):
                program = self.build_program(MPICH, f"-fsanitize={sanitizer}")
                self.assert_lines(run_script(f"{program}; exit $?"), ONE_JOB)

    def test_large_static_tls_fits_and_is_not_inherited(self) -> None:
        libraries = [self.build_tls_library(size) for size in (1 << 18, 1 << 19)]
        program = self.compile_source("tls", """
            #include <stdio.h>
            #include <stdlib.h>
            int main(int argc, char **argv) {
                printf("%s %s\\n", argv[1], getenv("GLIBC_TUNABLES"));
            }""", *libraries)
        for tunables in "", "glibc.malloc.perturb=1:glibc.rtld.optional_static_tls=4096":
            expected = self.run_checked(MPIEXEC, "-n", 1, "printenv", "GLIBC_TUNABLES",
                                        env={"GLIBC_TUNABLES": tunables}).strip()
            self.assertIn(tunables, expected)
            self.assert_lines(run_job(program, "word", GLIBC_TUNABLES=tunables),
                              [f"word {expected}"] * 2)

    def test_valgrind_reports_only_real_errors(self) -> None:
        valgrind = "valgrind -q --error-exitcode=9"
        program = self.build_program(MPICH, self.build_tls_library(2632))  # as much as jemalloc
        self.assert_lines(run_script(f"{valgrind} {program}; exit $?"), ONE_JOB)
        program = self.compile_source("invalid_free", """
            #include <stdlib.h>
            int main(int argc, char **argv) { free(argv); }""")
        self.assert_fails(run_command(MPIEXEC, "-n", 1, *valgrind.split(), program), 9,
                          "Invalid free")

    def test_gdb_stops_in_replacement_library(self) -> None:
        output = self.run_checked(
            MPIEXEC, "-n", 1, "sh", "-c",
            "gdb -nx -batch -ex 'set breakpoint pending on' -ex 'break PMPI_Finalize' -ex run "
            f"-ex 'info symbol $pc' -ex continue {self.build_program(MPICH)}")
        self.assertRegex(output, r"MPI_Finalize .*in section .text of .*/lib/mini_mpi/libmpi")


class ChildProcesses(MockMpiTest):
    def test_static_program_runs(self) -> None:
        program = self.compile_source("static", "int main(void) { return 0; }", "-static")
        self.assert_lines(run_job(self.build_parent(), program), [])

    @unittest.skipUnless(platform.machine() == "x86_64" and os.path.exists("/lib/ld-linux.so.2"),
                         "there is no 32-bit dynamic loader")
    def test_32_bit_program_runs_without_message(self) -> None:
        program = self.compile_source(
            "i386", 'void _start(void) { __asm__("int $0x80" : : "a"(1), "b"(0)); }', "-m32",
            "-nostdlib", "-pie")
        self.assert_lines(run_job(self.build_parent(), program), [])

    def test_nested_mpiexec_decides_for_itself(self) -> None:
        parent, program = self.build_parent(), self.build_program(OPEN_MPI)
        self.assert_lines(run_job(parent, f"{MPIEXEC} -n 2 {program}"), ONE_JOB * 2)
        self.assert_lines(run_job(parent, f"{MPIEXEC} -n 2 --allow-foreign-mpi {program}"),
                          SINGLETONS * 2)

    def test_nested_foreign_launcher_keeps_its_library(self) -> None:
        parent, program = self.build_parent(), self.build_program(OPEN_MPI)
        for variable in "PMI_FD=6", "PMIX_NAMESPACE=inner":
            self.assert_lines(run_job(parent, f"{variable} {program} | sed s/1/one/"),
                              ["size one"] * 2)
            self.assert_lines(run_job("env", variable, program), SINGLETONS)

    def test_outer_launcher_does_not_disable_redirection(self) -> None:
        self.assert_lines(run_job(self.build_program(MPICH), PMI_FD="6", PMIX_NAMESPACE="outer"),
                          ONE_JOB)

    def test_child_of_joined_rank_may_use_any_mpi(self) -> None:
        program = self.build_program(STANDARD._replace(soname="libvendor.so.3"))
        self.assert_lines(run_job(self.build_parent(), program), SINGLETONS)


class Rejection(MockMpiTest):
    def build_static_program(self, *flags: object) -> Path:
        mock = self.compile_source("mock.o", MOCK_MPI, "-c")
        return self.compile_source("static", PRINT_SIZE + MAIN, mock, *flags)

    def write_script(self, line: str) -> Path:
        script = self.scratch / "script"
        script.write_text(f"#!/bin/sh\n{line}\ntrue\n")
        script.chmod(0o755)
        return script

    def assert_rejected(self, result: Result) -> None:
        self.assert_fails(result, 126, REJECTION)
        self.assertEqual(result.stdout, "")

    def test_unknown_soname_is_rejected(self) -> None:
        loader = self.compile_source("dlopen", DLOPEN_MAIN)
        for soname in "libmpi.so.20", "libvendor.so.3":
            abi = STANDARD._replace(soname=soname)
            program = self.build_program(abi)
            self.assert_rejected(run_job(program))
            self.assert_rejected(run_job(self.write_script(str(program))))
            self.assert_rejected(run_job(loader, self.build_plugin(abi)))
            self.assert_lines(run_job("--allow-foreign-mpi", program), SINGLETONS)
            self.assert_lines(run_command(MPIEXEC, "-n", 1, program), ["size 1"])

    def test_static_mpi_is_rejected(self) -> None:
        self.assert_rejected(run_job(self.write_script(str(self.build_static_program()))))
        program = self.build_static_program("-static")
        self.assert_rejected(run_job(program))
        self.assert_rejected(run_job("env", "A=1", program))
        self.assert_rejected(run_script(f"cd /; {program}; true"))
        self.assert_lines(run_job("--allow-foreign-mpi", program), SINGLETONS)

    def test_static_mini_mpi_is_accepted(self) -> None:
        program = self.scratch / "native"
        self.run_checked(MPICC, "-static", "-xc", "-", "-o", program, input=PRINT_SIZE + MAIN)
        self.assert_lines(run_job(program), ONE_JOB)

    def test_stripped_static_mpich_cannot_reach_process_manager(self) -> None:
        program = self.compile_source("stripped", """
            #include <stdlib.h>
            #include <unistd.h>
            int main(void) {
                return getenv("PMI_FD") && write(atoi(getenv("PMI_FD")), "cmd=init\\n", 9) < 0;
            }""", "-static", "-s")
        self.assert_fails(run_job(self.write_script(f"exec {program}")), 1, "exited with status 1")
        self.assert_lines(run_job("--allow-foreign-mpi", program), [])

    def test_allow_foreign_mpi_sets_no_launcher_variables(self) -> None:
        names = {line.partition("=")[0]
                 for line in run_job("--allow-foreign-mpi", "env").stdout.splitlines()}
        self.assertEqual(names & {"MINI_MPI_RANK", "LD_AUDIT", "PMIX_RANK", "PMI_FD",
                                  "OMPI_MCA_ess"}, {"MINI_MPI_RANK"})

    def test_cleared_environment_is_reported(self) -> None:
        self.assert_fails(run_job("env", "-i", self.build_program(MPICH)), 126,
                          "`env -i` removes LD_AUDIT")
        library = self.build_mock(MPICH.soname)[0]
        self.assert_rejected(run_job(self.write_script(f"env -i LD_PRELOAD={library} sleep 60")))

    def test_truncated_executable_is_tolerated(self) -> None:
        contents = self.build_program(MPICH).read_bytes()
        for size in 0, 4, 63, 64, 700, len(contents) - 100:
            truncated = self.scratch / "truncated"
            truncated.write_bytes(contents[:size])
            truncated.chmod(0o755)
            self.assert_lines(run_job("true", truncated), [])


if __name__ == "__main__":
    unittest.main()
