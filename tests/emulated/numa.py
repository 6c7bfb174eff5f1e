"""Boots a guest with three NUMA nodes, in which init.sh runs jobs, and checks their bindings."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any, ClassVar

from tests.support.launching import BUILD, format_sums

GUEST = Path(os.environ["GUEST"])  # Debian's kernel and busybox, unpacked
PROGRAMS = ["bin/mpiexec", "lib/libmpi_abi.so.1", "lib/libmini_mpi_heap.so",
            "lib/mini_mpi/loader/audit-x86_64.so",
            "tests/emulated/numa_probe", "tests/programs/launch_scenarios",
            "tests/programs/deny_syscalls"]
QUEUES = ["mailbox", "ring", "payloads"]
WINDOWS = ["window", "shared_window", "alloc_mem"]
ALL_REGIONS = [*QUEUES, *WINDOWS, "heap"]

MACHINE = """-accel tcg,thread=single -cpu Nehalem -m 512 -smp 12,sockets=3,cores=2,threads=2
    -object memory-backend-ram,id=first,size=256M -object memory-backend-ram,id=second,size=256M
    -numa node,cpus=0-3,memdev=first -numa node,cpus=4-7,memdev=second -numa node,cpus=8-11
    -nodefaults -nic none -display none -serial stdio -no-reboot""".split()
# On a busy host the kernel would fail its timer check.
KERNEL_OPTIONS = ("console=ttyS0 quiet panic=-1 mitigations=off numa_balancing=disable "
                  "no_timer_check")


def make_initramfs(root: Path) -> bytes:
    files = {"init": Path(__file__).with_name("init.sh"),
             "bin/busybox": next(GUEST.glob("**/bin/busybox"))}
    for program in PROGRAMS:
        files[f"build/{program}"] = BUILD / program
        ldd_output = subprocess.check_output(["ldd", BUILD / program], text=True)
        # The guest has no ld.so.cache, so libraries go in the loader's default directory.
        for name, path in re.findall(r"(?:(\S+) => )?(/\S+) \(0x", ldd_output):
            files[f"usr/lib/{name}" if name else path[1:]] = Path(path)
    for directory in "proc", "sys", "dev":
        (root / directory).mkdir()
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / name)
        (root / name).chmod(0o755)
    return subprocess.check_output("find . | cpio --quiet -o -H newc -R 0:0", shell=True, cwd=root)


class Placement(unittest.TestCase):
    console: ClassVar[str]

    @classmethod
    def setUpClass(cls) -> None:
        with tempfile.TemporaryDirectory() as root, tempfile.NamedTemporaryFile() as initramfs:
            initramfs.write(make_initramfs(Path(root)))
            initramfs.flush()
            cls.console = subprocess.check_output(
                ["qemu-system-x86_64", *MACHINE, "-kernel", next(GUEST.glob("boot/vmlinuz-*")),
                 "-initrd", initramfs.name, "-append", KERNEL_OPTIONS],
                stdin=subprocess.DEVNULL, text=True, timeout=600)
        (BUILD / "numa-console.txt").write_text(cls.console)

    def get_lines(self, scenario: str) -> list[str]:
        return re.findall(f"^scenario {scenario} (.*)", self.console, re.MULTILINE)

    def parse_ranks(self, scenario: str, count: int) -> list[dict[str, Any]]:
        lines = self.get_lines(scenario)
        self.assertTrue(len(lines) == count and all(line[0] == "{" for line in lines),
                        lines or self.console)
        return sorted(map(json.loads, lines), key=lambda rank: int(rank["rank"]))

    def assert_bindings(self, scenario: str, cpus: list[list[int]], nodes: list[int],
                        regions: list[str]) -> None:
        ranks = self.parse_ranks(scenario, len(cpus))
        self.assertEqual([rank["cpus"] for rank in ranks], cpus)
        for region in regions:
            self.assertEqual([rank[region] for rank in ranks], [[node] for node in nodes], region)

    def test_ranks_get_whole_cores_and_local_memory(self) -> None:
        self.assert_bindings("cores", [[0, 1], [2, 3], [4, 5], [6, 7]], [0, 0, 1, 1],
                             QUEUES + WINDOWS)

    def test_cores_are_used_before_smt_siblings(self) -> None:
        self.assert_bindings("siblings", [[0, 1], [2], [3], [4, 5], [6], [7]], [0, 0, 0, 1, 1, 1],
                             QUEUES + WINDOWS)

    def test_shared_heap_is_on_local_node(self) -> None:
        self.assert_bindings("shared_heap", [[0, 1, 2, 3], [4, 5, 6, 7]], [0, 1], ALL_REGIONS)

    def test_shared_heap_uses_huge_pages_with_thp_always(self) -> None:
        self.assert_bindings("huge_pages", [[0, 1, 2, 3], [4, 5, 6, 7]], [0, 1], ["heap"])
        for rank in self.parse_ranks("huge_pages", 2):
            self.assertGreaterEqual(rank["huge_shared_kib"], 8 * 1024)

    def test_first_touch_applies_when_mbind_is_denied(self) -> None:
        self.assert_bindings("mbind_denied", [[0, 1, 2, 3], [4, 5, 6, 7]], [1, 0],
                             [*WINDOWS, "heap"])

    def test_memoryless_node(self) -> None:
        first, second = self.parse_ranks("no_memory", 2)
        self.assertEqual((first["cpus"], second["cpus"]), ([0, 1, 2, 3], [8, 9, 10, 11]))
        self.assertEqual([first[region] for region in ALL_REGIONS], [[0]] * len(ALL_REGIONS))

    def test_cpuset_limits_cpus_and_memory(self) -> None:
        self.assert_bindings("cpuset", [[2, 3], [4, 5]], [0, 1], ALL_REGIONS)
        self.assert_bindings("one_memory", [[0, 1, 2, 3], [4, 5, 6, 7]], [1, 1], ALL_REGIONS)

    def test_user_memory_policy_is_preserved(self) -> None:
        self.assert_bindings("policy", [[0, 1, 2, 3], [4, 5, 6, 7]], [1, 1], ALL_REGIONS)

    def test_quota_makes_job_oversubscribed_and_unbound(self) -> None:
        for rank in self.parse_ranks("quota", 8):
            self.assertEqual((rank["oversubscribed"], rank["cpus"]), (1, list(range(12))))

    def test_barriers_complete_under_quota(self) -> None:
        """Ranks that spend the quota spinning would exceed the guest's timeout."""
        self.assertEqual(sorted(self.get_lines("barriers")), sorted(format_sums(8)))

    def test_openmp_threads_use_spare_cores(self) -> None:
        self.assertEqual([rank["used"] for rank in self.parse_ranks("threads", 2)],
                         [[0, 1, 2, 3], [4, 5, 6, 7]])

    def test_two_jobs_use_all_four_cores(self) -> None:
        cores = [rank["used"][0] // 2 for rank in self.parse_ranks("two_jobs", 4)]
        self.assertEqual(sorted(cores), [0, 1, 2, 3])
