"""The options of Open MPI's and MPICH's launchers that concern the environment and the job."""

import signal
import socket
import unittest

from tests.support.launching import MPICC, MPIEXEC, Job, LaunchTest, format_sums, run_command
from tests.support.mpiexec import CPUS, run_mpiexec

PRINT_CPUS = "awk '/Cpus_allowed_list/ { print ENVIRON[\"PMI_RANK\"], $2 }' /proc/self/status"


class Environment(LaunchTest):
    def test_rank_variables(self) -> None:
        script = ("sh -c 'echo $PMI_RANK $PMIX_RANK $OMPI_COMM_WORLD_NODE_RANK $MPI_LOCALRANKID "
                  "$PMI_SIZE $OMPI_UNIVERSE_SIZE'")
        for options in ["", "-genvnone"]:
            self.assert_lines(run_mpiexec(f"{options} -n 11 {script}"),
                              [f"{rank} {rank} {rank} {rank} 11 11" for rank in range(11)])

    def test_rank_variables_do_not_imply_foreign_launcher(self) -> None:
        program = self.scenario_program
        self.assert_lines(run_mpiexec(f"-n 2 env -u MINI_MPI_JOB {program}"), 2 * format_sums(1))
        self.assert_lines(run_mpiexec(f"-n 2 {MPIEXEC} -genvnone -n 3 {program}"),
                          2 * format_sums(3))
        self.assert_fails(run_mpiexec(f"true : env -u MINI_MPI_JOB -u MINI_MPI_SIZE {program}"), 1,
                          "removed MINI_MPI_JOB from its environment")
        self.assert_lines(run_mpiexec(f"-n 2 {MPIEXEC} -n 1 printenv PMI_RANK"), ["0", "0"])

    def test_variable_options(self) -> None:
        (self.scratch / "tune").write_text("-x A=1\nmca_base_env_list = B=2 3\n")
        for options, expected in [
                ("--mca mca_base_env_list 'A=1;B=2;C'", "1|2|c"),
                ("-mca mca_base_env_list A=1+B=2 -mca mca_base_env_list_delimiter +", "1|2|c"),
                (f"--tune {self.scratch}/tune", "1|2 3|c"),
                ("-x A=3 --mca mca_base_env_list 'A=1;B=2'", "3|2|c"),
                ("-genvnone", "||"), ("-genvlist A,C", "a||c"), ("-genvnone -envall", "a|b|c"),
                ("-genvlist A -envlist B", "|b|"), ("-envnone -genv A 1 -env B 2 -x C", "1|2|c"),
                ("--unset-env 'A*' --set-env B=2", "|2|c"),
                ("--append-env 'A[:]' 1 --prepend-env 'B[,]' 2", "a:1|2,b|c"),
                ("true : -x A=0 --append-env 'A[:]' 1 --unset-env B", "0:1||c")]:
            with self.subTest(options):
                self.assert_lines(run_mpiexec(f"-n 1 {options} sh -c 'echo \"$A|$B|$C\"'",
                                              A="a", B="b", C="c"), [expected])
        self.assert_lines(run_mpiexec("-n 2 -gpus-per-proc 2 printenv CUDA_VISIBLE_DEVICES"),
                          ["0,1", "2,3"])

    def test_universe_size_and_stream_buffering(self) -> None:
        program = self.scratch / "universe"
        self.run_checked(MPICC, "-xc", "-", "-o", program, input="""
            #include <mpi.h>
            #include <stdio.h>
            #include <unistd.h>
            int main(void) {
                int *size, found;
                MPI_Init(0, 0);
                MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &size, &found);
                MPI_Finalize();
                printf("%d\\nunflushed", *size);
                _exit(0);
            }""")
        for options, expected in [("-usize 7", "7"), ("-usize SYSTEM", "1"),
                                  ("--stream-buffering 0", "1 unflushed"),
                                  ("--stream-buffering 2", "")]:
            self.assert_lines(run_mpiexec(f"-n 1 {options} {program}"), expected.split())


class JobControl(LaunchTest):
    def test_options_without_effect_are_accepted(self) -> None:
        options = ("-v --noprefix --tmpdir /tmp -rmk user -demux poll -disable-x --max-restarts 0 "
                   "--runtime-options show-progress,spawn-timeout=5 --with-ft no --bynode")
        self.assert_lines(run_mpiexec(f"{options} -n 2 {self.scenario_program}"), format_sums(2))

    def test_mca_values_have_open_mpi_syntax(self) -> None:
        for parameter, expected in [
                ("orte_tag_output enabled", "[1,0]<stdout>: a"),
                ("orte_tag_output 2", "[1,0]<stdout>: a"), ("orte_tag_output n", "a"),
                ("orte_tag_output ''", "a"), ("mpi_ft_enable disabled", "a"),
                ("hwloc_base_binding_policy ''", "a"), ("orte_default_hostfile none", "a"),
                ("rmaps_base_mapping_policy dist:span", "a")]:
            with self.subTest(parameter):
                self.assert_lines(run_mpiexec(f"-n 1 --mca {parameter} echo a"), [expected])

    def test_unsupported_options_are_rejected(self) -> None:
        for options, message in [("--nolocal", "--nolocal is not supported"),
                                 ("--max-restarts 2", "cannot join its job again"),
                                 ("--map-by core:nolocal", "run on this machine"),
                                 ("--output colour", '"colour"; it takes tag,'),
                                 ("--output file", "must be followed by =FILE"),
                                 ("--forward-signals KILL", "can be caught"),
                                 ("-H localhost:2 -n 3 --nooversubscribe", "3 ranks on 2 slots")]:
            with self.subTest(options):
                self.assert_fails(run_mpiexec(f"{options} true"), 2, message)

    def test_job_continues_after_failure(self) -> None:
        result = run_mpiexec("-disable-auto-cleanup -print-all-exitcodes sh -c 'kill -9 $$' : "
                             "sh -c 'sleep 0.3; exit 3'")
        self.assert_fails(result, 137, "rank 0: exit status 137\nrank 1: exit status 3\n")

    def test_extra_signal_is_forwarded(self) -> None:
        with Job(1, "--forward-signals", "SIGALRM", "sh", "-c",
                 "trap 'echo caught; exit' ALRM; echo $$; while sleep 0.02; do :; done") as job:
            job.send_signal(signal.SIGALRM)
            self.assertEqual(job.read_line(), "caught\n")

    def test_rank_command_options(self) -> None:
        self.assert_lines(run_mpiexec("-n 1 --exec-agent 'env A=1' printenv A"), ["1"])
        self.assert_lines(run_mpiexec("-n 2 --index-argv-by-rank sh -c 'echo $0'"),
                          ["sh-0", "sh-1"])
        self.assert_fails(run_mpiexec("-n 2 --do-not-launch false"), 0, "rank 1: ")
        pids = run_mpiexec("-n 1 --report-pid - sh -c 'echo $PPID'").stdout.split()
        self.assertEqual(pids, 2 * pids[:1])
        (self.scratch / "xterm").write_text('#!/bin/sh\necho "$@"\n')
        (self.scratch / "xterm").chmod(0o755)
        self.assert_lines(run_mpiexec("-n 2 --xterm 1! /bin/echo a", PATH=str(self.scratch)),
                          ["a", "-T rank 1 -hold -e /bin/echo a"])


class ApplicationFiles(LaunchTest):
    def test_syntax_variants(self) -> None:
        path = self.scratch / "job"
        for text in ["-n 1 echo a#1\n-np 2 echo 'b  $c'",
                     '\ufeff# job\r\n\r\n -n\u00a01\techo a#1 # one\r\n-n 2 echo "b  $c"\r\n\x1a',
                     "-n 1 echo a#1 :\r-n 2 \\ \r  echo b\\ \\ $c\r",
                     "-genv A 1\n-n 1 echo a#1 : -n 2 echo 'b  '$c\n"]:
            path.write_bytes(text.encode())
            for flag in ["--app", "-configfile"]:
                with self.subTest(text):
                    self.assert_lines(run_mpiexec(f"{flag} {path}"), ["a#1", "b  $c", "b  $c"])

    def test_command_line_gives_defaults(self) -> None:
        path = self.scratch / "job"
        path.write_text("-x A=1 printenv A\n-n 1 printenv A\n")
        self.assert_lines(run_mpiexec(f"-n 2 -env A 0 --app {path}"), ["1", "1", "0"])

    def test_errors_name_their_line(self) -> None:
        path = self.scratch / "job"
        for text, message in [("true\r\n-n two true", 'line 2: -n is "two"'),
                              ("\necho it's", "line 2: the quote ' is not closed"),
                              ("--frob true", "line 1: unknown option --frob"),
                              ("true\n-n 2", "line 2: no program"), ("# true", "names no program"),
                              (f"--app {path}", "cannot name another")]:
            path.write_bytes(text.encode())
            with self.subTest(text):
                self.assert_fails(run_mpiexec(f"--app {path}"), 2, message)


@unittest.skipIf(CPUS[:2] != [0, 1], "needs CPUs 0 and 1")
class CpuLists(LaunchTest):
    def test_kernel_cpu_numbers(self) -> None:
        self.assert_lines(run_mpiexec(f"-n 3 -bind-to user:1,0+1 {PRINT_CPUS}"),
                          ["0 1", "1 0-1", "2 1"])
        self.assert_lines(run_mpiexec(f"-n 2 -bind-to rr {PRINT_CPUS}"), ["0 0", "1 1"])
        self.assert_fails(run_mpiexec("-bind-to user:8000 true"), 2, "CPU 8000, which is not")

    def get_core_cpus(self, core: int) -> str:
        return run_mpiexec(f"-n 1 --cpu-set {core} {PRINT_CPUS}").stdout.partition(" ")[2].strip()

    def test_logical_cores(self) -> None:
        first, second = self.get_core_cpus(0), self.get_core_cpus(1)
        if not second:
            self.skipTest("needs two cores")
        self.assertNotEqual(first, second)
        self.assertEqual(run_command("taskset", "-c", 0, MPIEXEC, "-n", 1, "--cpu-set", 1, "grep",
                                     "Cpus_allowed_list", "/proc/self/status").stdout.split()[1],
                         second)
        path = self.scratch / "ranks"
        path.write_bytes(f"Rank 1 = +n0  slot = 0:0 # a\r\nrank 0={socket.gethostname()} slot=1, 1"
                         .encode())
        for options in ["--map-by pe-list=1,0:ordered", "--cpu-list 1,0 --bind-to cpu-list:ordered",
                        f"-rf {path}", f"--map-by rankfile:file={path}"]:
            with self.subTest(options):
                self.assert_lines(run_mpiexec(f"{options} {PRINT_CPUS}"),
                                  [f"0 {second}", f"1 {first}"])

    def test_rank_file_errors(self) -> None:
        path = self.scratch / "ranks"
        for text, message in [("rank 0=localhost slot=0\nrank 0=localhost slot=0", "listed twice"),
                              ("rank 1=localhost slot=0", "no line for rank 0"),
                              ("rank 0=localhost slot=0", "no CPUs for rank 1"),
                              ("rank 0=localhost slot=0 1", 'line 1: slot is "0 1"'),
                              ("rank 0=localhost slot=9999", 'slot is "9999"'),
                              ("rank 0=node2 slot=0", '"node2" is not this machine'),
                              ("0 localhost 0", "must have the form")]:
            path.write_text(text)
            with self.subTest(text):
                self.assert_fails(run_mpiexec(f"-n 2 -rf {path} true"), 2, message)
