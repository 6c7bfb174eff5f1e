"""Output files, line prefixes, --stdin all, and the ranks' pseudoterminals."""

import contextlib
import hashlib
import pty
import signal
import subprocess
import tempfile
import termios
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tests.support.launching import MPIEXEC, LaunchTest, run_command
from tests.support.mpiexec import run_mpiexec

PRINT_BOTH = "sh -c 'echo out$PMI_RANK; echo err$PMI_RANK >&2'"


class Output(LaunchTest):
    def test_output_files(self) -> None:
        for options, names, is_copied in [
                ("--output-filename {}/a%r:b", "a%r:b/1/rank.{rank}/std{stream}", True),
                ("--output-filename {}/a:nojobid,nocopy", "a/rank.{rank}/std{stream}", False),
                ("--output dir={}/a:NOCOPY", "a/1/rank.{rank}/std{stream}", False),
                ("--output file={}/a,b:%s", "a,b:%s.{rank}.{stream}", True),
                ("-outfile-pattern {0}/%n%%.%r.out -errfile-pattern {0}/%n%%.%r.err",
                 "%n%.{rank}.{stream}", False)]:
            with self.subTest(options), tempfile.TemporaryDirectory() as directory:
                result = run_mpiexec(f"-n 2 {options.format(directory)} {PRINT_BOTH}")
                self.assertEqual((result.returncode, sorted(result.stdout.split())),
                                 (0, ["out0", "out1"] if is_copied else []))
                self.assertEqual({str(path.relative_to(directory)): path.read_text()
                                  for path in Path(directory).rglob("*") if path.is_file()},
                                 {names.format(rank=rank, stream=stream): f"{stream}{rank}\n"
                                  for rank in range(2) for stream in ["out", "err"]})

    def test_ranks_share_one_file(self) -> None:
        path = self.scratch / "log"
        path.write_text("stale\n" * 20)
        self.assert_lines(run_mpiexec(f"-n 2 -l -outfile {path} -errfile {path} {PRINT_BOTH}"), [])
        self.assertEqual(sorted(path.read_text().splitlines()),
                         ["[0] err0", "[0] out0", "[1] err1", "[1] out1"])
        self.assert_fails(run_mpiexec(f"-outfile {path}/a true"), 2, f"{path}/a: Not a directory")

    def test_own_stdout_is_not_truncated(self) -> None:
        path = self.scratch / "appended"
        path.write_text("earlier\n")
        self.run_checked("sh", "-c", f'"$@" >> {path}', "sh", MPIEXEC, "-n", 1, "-outfile",
                         "/dev/stdout", "echo", "a")
        self.assertEqual(path.read_text(), "earlier\na\n")

    def test_prefixes(self) -> None:
        for options, pattern in [
                ("-prepend-pattern '%s%n %r/%g%% %'", r"%s%n 0/0% %<a>"),
                ("-prepend-pattern '%t '", r"\d+\.\d{6} <a>"),
                ("--output TAG", r"\[1,0\]<stdout>: <a>"),
                ("--mca orte_tag_output 0", "<a>"),
                ("--output tag-d", r"\[1,0\]\[.+:[1-9]\d*\]<stdout>: <a>"),
                ("--timestamp-output", r"\[.* \d\d:\d\d:\d\d \d{4}\]<stdout>: <a>"),
                ("--output time,tag", r"\[.* \d{4}\]\[1,0\]<stdout>: <a>"),
                ("--xml", '<stdout rank="0">&#060;a&#062;&#010;</stdout>')]:
            with self.subTest(options):
                self.assertRegex(run_mpiexec(f"-n 1 {options} echo '<a>'").stdout, f"^{pattern}\n$")

    def test_merged_and_selected_streams(self) -> None:
        self.assertEqual(run_mpiexec(f"-n 1 --merge-stderr-to-stdout {PRINT_BOTH}").stdout,
                         "out0\nerr0\n")
        self.assert_lines(run_mpiexec(f"-n 3 --output merge -output-from 1 {PRINT_BOTH}"),
                          ["out1", "err1"])


class Input(LaunchTest):
    def test_all_ranks_read_stdin(self) -> None:
        """Rank 1 starts to read only when rank 0 has finished, and rank 2 never does."""
        text = "".join(f"{number}\n" for number in range(200_000))
        result = run_command(MPIEXEC, "--stdin", "all", "sh", "-c", "md5sum; touch done", ":",
                             "sh", "-c", "until [ -e done ]; do sleep 0.02; done; md5sum", ":",
                             "true", input=text, cwd=self.scratch)
        self.assert_lines(result, 2 * [f"{hashlib.md5(text.encode()).hexdigest()}  -"])

    def test_job_ends_before_its_input(self) -> None:
        with subprocess.Popen([MPIEXEC, "--stdin", "all", "-n", "2", "true"], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as job:
            assert job.stdout
            self.assertEqual((job.stdout.read(), job.wait(20)), (b"", 0))


class Terminal(LaunchTest):
    @contextlib.contextmanager
    def start_job(self, rank_count: int,
                  script: str) -> Iterator[tuple[subprocess.Popen[bytes], BinaryIO]]:
        """Yields a job whose stdout, but not stderr, is a terminal, and the terminal's master."""
        master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (31, 97))
        with open(master, "rb") as terminal, open(slave, "wb"), subprocess.Popen(
                [MPIEXEC, "--timeout", "20", "-n", str(rank_count), "sh", "-c", script],
                stdin=subprocess.DEVNULL, stdout=slave, stderr=subprocess.DEVNULL) as job:
            yield job, terminal

    def test_window_size_follows_terminal(self) -> None:
        script = ("trap 'stty size <&1; exit' WINCH; test -t 2 || stty size <&1; "
                  "while sleep 0.02; do :; done")
        with self.start_job(2, script) as (job, terminal):
            self.assertEqual([terminal.readline(), terminal.readline()], 2 * [b"31 97\r\n"])
            termios.tcsetwinsize(terminal, (40, 120))
            job.send_signal(signal.SIGWINCH)
            self.assertEqual([terminal.readline(), terminal.readline()], 2 * [b"40 120\r\n"])

    def test_lines_stay_whole(self) -> None:
        script = "yes $(printf %09000d 0 | tr 0 $PMI_RANK) | head -20"
        expected = [b"%d" % rank * 9000 + b"\r\n" for rank in range(3) for _ in range(20)]
        with self.start_job(3, script) as (_, terminal):
            self.assertEqual(sorted(terminal.readline() for _ in expected), expected)

    def test_pipe_stays_pipe(self) -> None:
        self.assert_lines(run_mpiexec("-n 1 test -p /dev/stdout"), [])
