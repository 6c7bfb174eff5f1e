"""Tests of `mpiexec --shared-heap`. Most run a test function of programs/heap_user.c."""

import itertools
import resource
import shutil
import subprocess
import unittest
from pathlib import Path

from tests.support.launching import BUILD, MPICC, MPIEXEC, PROGRAMS, LaunchTest, Result, run_command

HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT = 1, 2, 4
CAP_IPC_LOCK = 14
OTHER_ALLOCATOR = """
void *__libc_malloc(unsigned long);
void *malloc(unsigned long bytes) { return __libc_malloc(bytes); }
"""
FORK_HANDLERS = """
#include <pthread.h>
#include <stdlib.h>
static char *volatile block;
static void prepare_fork(void) { block = malloc(100000); *block = 7; }
static void finish_fork(void) { if (*block != 7) abort(); free(block); }
__attribute__((constructor)) static void register_handlers(void)
{
    pthread_atfork(prepare_fork, finish_fork, finish_fork);
}
"""


def can_lock_any_size() -> bool:
    capabilities = Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0]
    return (resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY
            or bool(int(capabilities, 16) >> CAP_IPC_LOCK & 1))


class SharedHeap(LaunchTest):
    program: Path

    @classmethod
    def build_program(cls, name: str, *flags: str) -> Path:
        subprocess.run([MPICC, "-D_GNU_SOURCE", "-pthread", *flags, PROGRAMS / "heap_user.c",
                        "-o", cls.scratch / name], check=True)
        return cls.scratch / name

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.program = cls.build_program("heap_user")

    def run_job(self, *command: object, env: dict[str, str] | None = None) -> Result:
        return run_command(MPIEXEC, "--shared-heap", "-n", 2, *command, env=env)

    def assert_heap_disabled(self, result: Result, reason: str) -> None:
        self.assertEqual((result.returncode, set(result.stdout.split())), (0, {"ok"}),
                         result.stderr)
        self.assertEqual(result.stderr.count(reason), 1, result.stderr)

    def test_malloc_semantics(self) -> None:
        for test_name in ["test_peer_access", "test_allocation_functions", "test_fork_isolation",
                          "test_spawn_without_copy", "test_memory_release", "test_lazy_commit",
                          "test_size_limit", "test_core_dump_ranges", "test_concurrent_threads",
                          "test_thread_cache_reuse", "test_init_with_threads"]:
            with self.subTest(test_name):
                self.assert_lines(self.run_job(self.program, test_name), ["ok"] * 2)

    def test_long_transfers_need_no_staging(self) -> None:
        def measure_growth(*flags: str) -> int:
            return int(self.run_checked(MPIEXEC, *flags, "-n", 2,
                                        BUILD / "tests/programs/footprint",
                                        "staging"))

        self.assertLess(measure_growth("--shared-heap"), 100)
        self.assertGreater(measure_growth(), 200)

    def test_long_reduction_on_three_ranks(self) -> None:
        result = run_command(MPIEXEC, "--shared-heap", "-n", 3, self.program,
                             "test_reduce_temporaries")
        self.assert_lines(result, ["ok"] * 3)

    def test_malloc_semantics_with_huge_pages(self) -> None:
        for test_name in ["test_peer_access", "test_fork_isolation", "test_memory_release",
                          "test_concurrent_threads"]:
            with self.subTest(test_name):
                self.assert_lines(self.run_job(self.program, test_name, env=HUGE_PAGES), ["ok"] * 2)

    def test_earlier_fork_handlers_can_allocate(self) -> None:
        library = self.scratch / "handlers.so"
        self.run_checked("cc", "-shared", "-fPIC", "-xc", "-", "-o", library, input=FORK_HANDLERS)
        result = self.run_job(self.program, "test_fork_isolation", env={"LD_PRELOAD": str(library)})
        self.assert_lines(result, ["ok"] * 2)

    def test_environment_variable_applies_through_script(self) -> None:
        result = run_command(MPIEXEC, "-n", 2, "sh", "-c", '"$0" test_peer_access; true',
                             self.program,
                             env={"MINI_MPI_SHARED_HEAP": "1"})
        self.assert_lines(result, ["ok"] * 2)

    def test_singleton_requires_ld_preload(self) -> None:
        environment = {"MINI_MPI_SHARED_HEAP": "1"}
        result = run_command(self.program, "test_heap_disabled", env=environment)
        self.assert_heap_disabled(result, "LD_PRELOAD")
        environment |= {"LD_PRELOAD": "libmini_mpi_heap.so", "LD_LIBRARY_PATH": str(BUILD / "lib")}
        self.assert_lines(run_command(self.program, "test_allocation_functions", env=environment),
                          ["ok"])

    def test_double_free_aborts(self) -> None:
        result = self.run_job(self.program, "test_double_free")
        self.assertEqual(result.returncode, 134)
        self.assertIn("is not a block from malloc, or was freed", result.stderr)

    def test_disabled_under_sanitizer(self) -> None:
        program = self.build_program("sanitized", "-fsanitize=address")
        self.assert_heap_disabled(self.run_job(program, "test_heap_disabled"), "a sanitizer")

    @unittest.skipUnless(shutil.which("valgrind"), "needs valgrind")
    def test_disabled_under_valgrind(self) -> None:
        result = self.run_job("valgrind", "-q", self.program, "test_heap_disabled")
        self.assert_heap_disabled(result, "valgrind or another")

    def test_disabled_with_another_allocator(self) -> None:
        library = self.scratch / "other.so"
        self.run_checked("cc", "-shared", "-fPIC", "-xc", "-", "-o", library, input=OTHER_ALLOCATOR)
        result = self.run_job(self.program, "test_heap_disabled", env={"LD_PRELOAD": str(library)})
        self.assert_heap_disabled(result, "another allocator")

    def test_disabled_under_resource_limits(self) -> None:
        for limit in ["-v", "-d", "-f"]:
            script = f'ulimit {limit} 1000000; exec "$@"'
            result = run_command("sh", "-c", script, "sh", MPIEXEC, "--shared-heap", "-n", 2,
                                 self.program, "test_heap_disabled")
            self.assert_heap_disabled(result, f"ulimit {limit}")

    @unittest.skipUnless(can_lock_any_size(), "needs CAP_IPC_LOCK or `ulimit -l unlimited`")
    def test_mlockall_commits_only_used_blocks(self) -> None:
        program = self.scratch / "heap_mlockall"
        self.run_checked(MPICC, "-D_GNU_SOURCE", PROGRAMS / "heap_mlockall.c", "-o", program)
        for scope, on_fault, stage in itertools.product(
                [MCL_CURRENT, MCL_FUTURE, MCL_CURRENT | MCL_FUTURE], [0, MCL_ONFAULT],
                ["before-init", "before-growth", "after-growth"]):
            with self.subTest(flags=scope | on_fault, stage=stage):
                self.assert_lines(self.run_job(program, scope | on_fault, stage), ["ok"] * 2)

    def test_libmpi_does_not_export_malloc(self) -> None:
        symbols = self.run_checked("nm", "-D", "--defined-only",
                                   BUILD / "lib/libmpi_abi.so.1").split()
        self.assertIn("MPI_Alloc_mem", symbols)
        self.assertNotIn("malloc", symbols)
