"""A job's memory grows linearly with its rank count, not quadratically."""

import unittest
from typing import NamedTuple

from tests.support.launching import BUILD, MPIEXEC, run_command


class Footprint(NamedTuple):
    """KiB for each rank."""

    arena: float
    private: float
    page_tables: float


def measure_footprint(workload: str, rank_count: int) -> Footprint:
    result = run_command(MPIEXEC, "-n", rank_count, BUILD / "tests/programs/footprint", workload)
    rows = [map(int, line.split()) for line in result.stdout.splitlines()]
    assert result.returncode == 0 and len(rows) == rank_count, result.stderr
    return Footprint(*(sum(column) / rank_count for column in zip(*rows)))


class Scale(unittest.TestCase):
    def test_memory_is_near_linear_at_1024_ranks(self) -> None:
        small_job, large_job = measure_footprint("alltoall", 64), measure_footprint("alltoall",
                                                                                    1024)
        self.assertLess(large_job.arena, 256)
        self.assertLess(sum(large_job), 2 * sum(small_job), (small_job, large_job))


if __name__ == "__main__":
    print("work ranks shared private page-tables")
    for workload in "idle", "alltoall":
        for rank_count in 64, 256, 1024:
            print(workload, rank_count,
                  *(f"{kib:.0f}" for kib in measure_footprint(workload, rank_count)), flush=True)
