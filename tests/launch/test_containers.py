"""Jobs with restricted resources: small file systems, no network, one core and low limits."""

import os
import unittest

from tests.support.launching import (BUILD, MPIEXEC, RANDOM_PROGRAM, LaunchTest, Result,
                                     format_sums, run_command, run_shell)


OUT_OF_MEMORY = 4  # the random program's status when its own allocation fails


def run_in_container(script: str) -> Result:
    """Runs `script` in new user, mount, network and UTS namespaces."""
    return run_command("unshare", "--map-root-user", "--mount", "--net", "--uts", "sh", "-ec",
                       script)


@unittest.skipIf(run_in_container("mount -t tmpfs none /tmp").returncode, "needs user namespaces")
class Containers(LaunchTest):
    def test_window_larger_than_dev_shm(self) -> None:
        self.assert_lines(run_in_container("mount -t tmpfs -o size=64m none /dev/shm; "
                                           f"{MPIEXEC} -n 2 {self.scenario_program} window 128"),
                          format_sums(2))

    def test_unresolvable_host_name(self) -> None:
        result = run_in_container("hostname nowhere.invalid; "
                                  f"{MPIEXEC} -n 3 {self.scenario_program}; "
                                  f"{MPIEXEC} -H nowhere.invalid:2 {self.scenario_program}")
        self.assert_lines(result, format_sums(3) + format_sums(2))

    @unittest.skipIf(BUILD.is_relative_to("/tmp"), "hides /tmp")
    def test_termination_leaves_no_files(self) -> None:
        result = run_in_container(f"""
            cd {self.scratch}
            mount -t tmpfs none /dev/shm
            mount -t tmpfs none /tmp
            for scenario in "window 1" "abort 7" "raise 9" "system kill -9 \\$launcher"; do
                sh -c 'export launcher=$$; exec {MPIEXEC} -n 2 ./launch_scenarios $1 "$2"' \\
                    - "${{scenario%% *}}" "${{scenario#* }}" >/dev/null || echo $?
            done
            find /dev/shm /tmp -mindepth 1""")
        self.assertEqual(result.stdout.split(), ["7", "137", "137"], result.stderr)


class Limits(LaunchTest):
    def test_eight_ranks_share_one_core(self) -> None:
        """Ranks that spin for whole time slices would exceed the timeout."""
        self.assert_lines(run_command("taskset", "-c", min(os.sched_getaffinity(0)), MPIEXEC, "-n",
                                      8,
                                      "--timeout", 30, self.scenario_program, "barriers", 10000),
                          format_sums(8))

    def test_arena_mapping_failure_is_reported_once(self) -> None:
        """Scans for a limit at which mpiexec can map the arena but the ranks cannot."""
        results = [run_shell(f"ulimit -v {size}; {MPIEXEC} -n 16 {self.scenario_program}")
                   for size in range(6000, 12_000, 500)]
        self.assertTrue(any("cannot map the job's" in result.stderr for result in results))
        self.assertEqual(max(result.stderr.count("ulimit -v") for result in results), 1)

    def test_exhausted_limit_is_named_once(self) -> None:
        limits = {"-f": [300, 1500, 5000, 15_000], "-v": [8000, 12_000, 20_000, 35_000]}
        for flag, sizes in limits.items():
            for kind in "messages", "collectives", "windows":
                job = f"{MPIEXEC} -n 3 {RANDOM_PROGRAM} 1 40 {kind}"
                results = [run_shell(f"ulimit {flag} {size}; {job}") for size in sizes]
                self.assertTrue(any(result.returncode for result in results))
                for result in results:
                    with self.subTest(result.args):
                        self.assertLess(result.returncode, 124, result.stderr)
                        self.assertEqual(result.stderr.count(f"ulimit {flag}"),
                                         result.returncode not in (0, OUT_OF_MEMORY), result.stderr)
