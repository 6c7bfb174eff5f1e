"""The mini-mpi tool and algorithm plug-ins."""

import csv
import html
import math
import os
import re
import shutil
import unittest
from pathlib import Path
from xml.etree import ElementTree

from tests.support.launching import (BUILD, MPICC, MPIEXEC, SOURCE, LaunchTest, format_sums,
                                     run_command)

TOOL = BUILD / "bin/mini-mpi"
TEMPLATE = SOURCE / "examples/my_allreduce.c"
# Not Ubuntu's snap, which cannot read the scratch directory.
CHROMIUM = shutil.which("chromium", path=os.pathsep.join(
    directory for directory in os.get_exec_path() if not directory.startswith("/snap/")))

# test_collectives.c runs each of these in a real job.
CATALOGUE = {
    "barrier": "dissemination",
    "bcast": "binomial chain linear scatter_allgather",
    "gather": "binomial linear",
    "scatter": "binomial linear",
    "allgather": "bruck recursive_doubling ring",
    "alltoall": "bruck pairwise",
    "reduce": "binomial linear",
    "allreduce": "rab1 rab2 recursive_doubling reduce_bcast ring",
    "reduce_scatter": "noncomm pairwise recursive_doubling recursive_halving ring",
    "scan": "linear recursive_doubling",
    "exscan": "linear",
}

SWAP = "send_to(s, q, all); receive_and_combine(s, q, all); end_round(s);"
DOUBLING = "for (int d = 1; d < p; d *= 2) { int q = me ^ d; %s }"
ROOT_TO_EACH = "for (int q = 0; q < p; q++) if (q != s->root) { if (me == s->root) %s; " \
               "if (me == q) %s; }"

# The collective, the body of `build`, and the expected substrings of the report.
INVALID_SCHEDULES = [
    ("allreduce", DOUBLING % SWAP, ["3 ranks", "rank 1 sends to rank 3, but the ranks are 0 to 2"]),
    ("allreduce", DOUBLING % ("if (q < p) {" + SWAP + "}"),
     ["3 ranks", "rank 1 holds block 0 of ranks 0-1 instead of block 0 of ranks 0-2",
      "rank  2:  0-2"]),
    ("allreduce", "for (int q = 0; q < p; q++) if (q != me) {" + SWAP + "}",
     ["3 ranks", "counts some rank's data twice"]),
    ("allreduce", 'cut_into(s, p); follow(s, "reduce_scatter", "ring"); '
     'follow(s, "allgather", "ring");',
     ["3 ranks", "wrong order", "block 1 with rank 2's operand to the left of rank 1's",
      "NEEDS_COMMUTATIVE"]),
    ("allreduce", "if (p > 1) { send_to(s, !me, all); end_round(s); "
     "receive_and_combine(s, !me, all); }",
     ["2 ranks", "deadlock", "rank 1, in its round 1, waits to send to rank 0"]),
    ("allreduce", "send_to(s, wrap(s, me + 1), all); receive_from(s, wrap(s, me - 1), all);",
     ["1 rank\n", "buffer race: it receives block 0 in its round 1, while still sending it"]),
    ("allreduce", "cut_into(s, 2); combine_blocks(s, block(0), block(1));",
     ["rank 0 combines block 0 with block 1"]),
    ("allreduce", "cut_into(s, me + 1);", ["2 ranks", "specifies 2 blocks on rank 1"]),
    ("allreduce", "for (int d = 0; d < p; d *= 2) end_round(s);", ["does a loop never end?"]),
    ("allgather", "if (p > 1) send_to(s, !me, block(!me));",
     ["2 ranks", "rank 0 reads unwritten data: it sends block 1"]),
    ("allgather", "", ["2 ranks", "rank 0 ends without block 1"]),
    ("allgather", "send_to(s, 0, block(p));", ["names block 1, but there is 1"]),
    ("gather", "if (me != s->root) send_to(s, s->root, block(me)); "
     "else for (int q = 0; q < p; q++) if (q != me) { receive_from(s, q, block(q)); "
     "copy_blocks(s, block(q), spare(block(q))); }",
     ["2 ranks, root 0", "buffer race: it copies block 1", "still receiving into it"]),
    ("scatter", ROOT_TO_EACH % ("send_to(s, q, block(wrap(s, q - s->root)))",
                                "receive_from(s, s->root, block(q))"),
     ["2 ranks, root 1", "receives block 1 of rank 1 from rank 1 as block 0", "uneven"]),
    ("scatter", 'follow(s, "scatter", "binomial");', ["3 ranks, root 2", "NEEDS_EQUAL_BLOCKS"]),
    ("bcast", "cut_into(s, 2); all = all_blocks(s);" + ROOT_TO_EACH % (
        "send_to(s, q, block(0))", "receive_from(s, s->root, all)"),
     ["2 ranks", "sends 1 block(s) to rank 1, which expects 2"]),
    ("barrier", "send_to(s, wrap(s, me + 1), all); receive_from(s, wrap(s, me - 1), all);",
     ["3 ranks", "rank 0 may leave before rank 1 has entered"]),
]


def evaluate_cost(formula: str, p: int, alpha: float, n_beta: float, n_gamma: float) -> float:
    """Evaluates a cost formula from the output of `list` or `explain`."""
    for symbol, value in {"log p": math.log2(p), "2p": 2 * p, "p": p, "α": alpha, "nβ": n_beta,
                          "nγ": n_gamma}.items():
        formula = formula.replace(symbol, f"({value})")
    return float(eval(re.sub(r"([\d)]) ?\(", r"\1*(", formula)))


class MiniMpiTest(LaunchTest):
    def write_plugin(self, collective: str, body: str, name: str = "mine",
                     needs: str = "0") -> Path:
        source = self.scratch / "mine.c"
        source.write_text(
            "#include <mini_mpi_schedule.h>\n"
            "#include <signal.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
            "static void build(struct schedule *s) {\n"
            "int p = s->ranks, me = s->rank; struct span all = all_blocks(s);\n"
            f"(void)p; (void)me; (void)all; {body} }}\n"
            f'MINI_MPI_ALGORITHM = {{"{collective}", "{name}", "{name}", 0, {needs}, build}};\n')
        return source

    def list_algorithms(self) -> list[tuple[str, str, str]]:
        """Returns the collective, name and cost of each algorithm."""
        return [(section.split()[0], name, cost)
                for section in self.run_checked(TOOL, "list").split("\n\n")
                for name, cost in re.findall(r"^  (\w+) .*\n +cost: (.*)", section, re.MULTILINE)]

    def test_catalogue_passes_verification(self) -> None:
        expected = sorted((collective, name) for collective, names in CATALOGUE.items()
                          for name in names.split())
        self.assertEqual(sorted(entry[:2] for entry in self.list_algorithms()), expected)
        passed = re.findall(r"^ok +(\w+) (\w+): (?:64|2080) cases",
                            self.run_checked(TOOL, "verify"),
                            re.MULTILINE)
        self.assertEqual(sorted(passed), expected)

    def test_documented_costs_match_simulation(self) -> None:
        for collective, name, stated in self.list_algorithms():
            for p in (4, 16):
                text = self.run_checked(TOOL, "explain", collective, name, "-n", p)
                counted = text.split("Time:")[1].strip()
                for cost_model in ((1, 0, 0), (0, 1, 0), (0, 0, 1)):
                    self.assertAlmostEqual(evaluate_cost(stated, p, *cost_model),
                                           evaluate_cost(counted, p, *cost_model), 2,
                                           (name, stated, p))

    def test_invalid_schedules_fail_at_smallest_case(self) -> None:
        for collective, body, substrings in INVALID_SCHEDULES:
            with self.subTest(body):
                result = run_command(TOOL, "verify", self.write_plugin(collective, body))
                self.assertEqual(result.returncode, 1, result.stderr)
                for substring in substrings:
                    self.assertIn(substring, result.stdout)

    def test_crash_and_compile_error_are_reported(self) -> None:
        source = self.write_plugin("barrier", "*(volatile int *)0 = me;")
        self.assert_fails(run_command(TOOL, "verify", source), 1, "at rank 0 of 1")
        self.assert_fails(run_command(TOOL, "verify", self.write_plugin("barrier", "typo")), 2,
                          "mine.c does not compile")

    def test_infinite_loop_exceeds_cpu_limit(self) -> None:
        source = self.write_plugin("barrier", "for (volatile int d = 0; d < me; d *= 2) {}")
        self.assert_fails(run_command(TOOL, "verify", source), 1,
                          "CPU time limit (500 ms; infinite loop?) at rank 1 of 2")

    def test_plugin_exit_fails_every_command(self) -> None:
        temporary = self.scratch / "temporary"
        temporary.mkdir()
        for statement, failure in [("exit(0);", "exits (status 0)"),
                                   ("_exit(0);", "exits (status 0)"),
                                   ("exit(2);", "exits (status 2)"),
                                   ("abort();", "crashes (Aborted)"),
                                   ("raise(SIGKILL);", "crashes (Killed)")]:
            in_build = f"if (me == 1) {statement}"
            at_load = f"}} __attribute__((constructor)) static void load(void) {{ {statement}"
            for body, message in [(in_build, f"the schedule {failure} at rank 1 of 2"),
                                  (at_load, f"the plug-in {failure} while it is loaded")]:
                source = self.write_plugin("barrier", body)
                for command, path in [("verify", source), ("explain", self.compile_plugin(source)),
                                      ("compare", self.scratch / "mine.so")]:
                    with self.subTest(body=body, command=command):
                        result = run_command(TOOL, command, "-n", 2, path,
                                             env={"TMPDIR": str(temporary)})
                        self.assert_fails(result, 1, f"{path}: {message}")
        self.assertEqual(list(temporary.iterdir()), [])

    def test_destructor_cannot_replace_exit_status(self) -> None:
        source = self.write_plugin(
            "barrier", "} __attribute__((destructor)) static void unload(void) { _exit(0);")
        self.assertEqual(run_command(TOOL, "verify", source).returncode, 1)
        self.assertNotEqual(run_command(TOOL, "explain", source, "-n", 65).returncode, 0)

    def test_verify_summary_lists_restrictions(self) -> None:
        limited = "Right only for calls that meet the needs above, on at most 64 ranks:"
        complete = "Right for 1 to 64 ranks, every root and every count:"
        for collective, name, needs, options, case_text, verdict in [
                ("allreduce", "rab2", "0", "", "64 cases", complete),
                ("allreduce", "rab2", "NEEDS_EQUAL_BLOCKS", "", "64 cases", complete),
                ("allgather", "bruck", "NEEDS_COMMUTATIVE", "", "64 cases", complete),
                ("allgather", "bruck", "NEEDS_EQUAL_BLOCKS", "",
                 "64 cases; needs blocks of one size", limited),
                ("allreduce", "rab2", "NEEDS_COMMUTATIVE | NEEDS_POWER_OF_TWO", "",
                 "7 cases; needs a commutative operation and a power of two of ranks", limited),
                ("allreduce", "rab2", "NEEDS_POWER_OF_TWO", "-n 8", "1 case",
                 "Right for 8 ranks,")]:
            body = f'follow(s, "{collective}", "{name}");'
            source = self.write_plugin(collective, body, needs=needs)
            self.assertIn(f"mine: {case_text}\n{verdict}",
                          self.run_checked(TOOL, "verify", source, *options.split()))
        self.assert_fails(run_command(TOOL, "verify", source, "-n", 6), 2, "nothing was checked")

    def test_needs_restrict_verification_and_selection(self) -> None:
        source = self.write_plugin("allreduce", DOUBLING % SWAP, needs="NEEDS_POWER_OF_TWO")
        self.assertIn("allreduce mine: 7 cases", self.run_checked(TOOL, "verify", source))
        library = self.compile_plugin(source)
        result = run_command(MPIEXEC, "-n", 3, "--algo", f"allreduce={library}",
                             self.scenario_program)
        self.assertEqual(sorted(result.stdout.splitlines()), format_sums(3))
        self.assertEqual(result.stderr.count("allreduce=mine needs a power of two"), 1)

    def compile_plugin(self, source: Path) -> Path:
        library = self.scratch / "mine.so"
        self.run_checked(MPICC, "-shared", "-fPIC", source, "-o", library)
        return library

    def test_template_passes_verify_explain_and_mpiexec(self) -> None:
        self.assertIn("allreduce mine: 64 cases", self.run_checked(TOOL, "verify", TEMPLATE))
        self.assertIn("14 rounds, 112 messages",
                      self.run_checked(TOOL, "explain", TEMPLATE, "-n", 8))
        self.compile_plugin(TEMPLATE)
        self.assert_lines(run_command(MPIEXEC, "-n", 5, "-wdir", "/", "--algo",
                                      "allreduce=./mine.so",
                                      self.scenario_program, cwd=self.scratch), format_sums(5))

    def test_mpiexec_reports_plugin_errors(self) -> None:
        library = self.compile_plugin(self.write_plugin("allreduce", DOUBLING % SWAP))
        result = run_command(MPIEXEC, "-n", 3, "--algo", f"allreduce={library}",
                             self.scenario_program)
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(result.stderr, r"in algorithm mine, rank \d of 3 sends to rank 3")
        for choice, message in [(f"bcast={library}", "is an algorithm for allreduce"),
                                ("allreduce=./absent.so", "cannot open ./absent.so"),
                                ("allreduce=mine.c", "mpicc -shared -fPIC mine.c -o mine.so"),
                                ("allreduce=rab3", "rab1, rab2, shared"),
                                ("allreduse=rab2", "reduce, allreduce, reduce_scatter"),
                                ("rab2", "is not COLLECTIVE=ALGORITHM")]:
            self.assert_fails(run_command(MPIEXEC, "--algo", choice, self.scenario_program), 2,
                              message)
        self.assert_lines(run_command(MPIEXEC, "-n", 2, "--algo",
                                      " Allreduce = RAB2, bcast=shared,\r\n",
                                      self.scenario_program), format_sums(2))

    def test_explain_prints_rounds(self) -> None:
        text = self.run_checked(TOOL, "explain", "scatter=binomial", "-n", 6, "--root", 3,
                                "--bytes", "6K")
        self.assertEqual(re.findall(r"\d → \d.*", text),
                         ["3 → 4: blocks 4-5", "3 → 0: blocks 0-1", "0 → 1: block 1",
                          "3 → 2: block 2", "4 → 5: block 5"])
        self.assertRegex(text.split("Round 2")[0], r"rank  4:( +\.){4} +4 +5\n")
        self.assertIn("3 rounds, 5 messages, 7168 bytes", text)

    def test_every_figure_is_well_formed(self) -> None:
        figure = self.scratch / "figure.svg"
        for collective, name, _ in self.list_algorithms():
            for ranks in (1, 6, 32):
                self.run_checked(TOOL, "explain", collective, name, "-n", ranks, "-o", figure)
                self.assertIn(f"{collective} {name}, {ranks} rank",
                              ElementTree.parse(figure).getroot()[0].text or "")

    def test_doc_figures_are_current(self) -> None:
        recipe = (SOURCE / "mk/mini-mpi.mk").read_text()
        figures = re.findall(r"\$< (.*) -o \$\(FIGURES\)/(\S+)", recipe)
        self.assertGreater(len(figures), 3)
        for command, name in figures:
            self.run_checked(TOOL, *command.split(), "-o", self.scratch / name)
            self.assertTrue((self.scratch / name).read_text()
                            == (SOURCE / "docs/figures" / name).read_text(), "run `make figures`")

    def test_algorithm_names_are_escaped(self) -> None:
        name = "=<script>&'</svg>"
        source = self.write_plugin("allreduce", 'follow(s, "allreduce", "rab2");', name + r"\xff\1")
        for command in (["explain"], ["compare", "--model", "-n", "4"]):
            run_command(TOOL, *command, source, "-o", self.scratch / "x.svg", errors="replace")
            self.assertIn(name + "??", "".join(ElementTree.parse(self.scratch / "x.svg")
                                               .getroot().itertext()))
        self.run_checked(TOOL, "explain", source, "-o", self.scratch / "x.html")
        page = (self.scratch / "x.html").read_text()
        self.assertEqual(page.count("<script>"), 1)
        self.assertIn(name, html.unescape(page))

    def run_compare(self, *arguments: object) -> list[dict[str, str]]:
        table = self.scratch / "table.csv"
        self.run_checked(TOOL, "compare", *arguments, "-o", table)
        return list(csv.DictReader(table.read_text().splitlines()))

    def test_model_predicts_crossover(self) -> None:
        rows = self.run_compare("allreduce", "recursive_doubling", "rab1", "--model",
                                "--alpha", "1us", "--beta", "1ns", "--gamma", "0")
        times = {(row["algorithm"], int(row["bytes"])): float(row["predicted_seconds"])
                 for row in rows}
        self.assertEqual({(row["ranks"], row["measured_seconds"]) for row in rows}, {("1024", "")})
        self.assertAlmostEqual(times["recursive_doubling", 8] * 1e9, 10080)
        self.assertLess(times["recursive_doubling", 512], times["rab1", 512])
        self.assertGreater(times["recursive_doubling", 2048], times["rab1", 2048])

    def test_compare_times_every_algorithm(self) -> None:
        rows = self.run_compare("scatter", "-n", 2, "--bytes", 64)
        self.assertEqual([(row["algorithm"], row["bytes"]) for row in rows],
                         [(name, size) for name in ("shared", "linear", "binomial")
                          for size in ("16", "64")])
        self.assertTrue(all(float(row["measured_seconds"]) > 0 for row in rows))

    def test_info_agrees_with_mpiexec(self) -> None:
        bindings = run_command(MPIEXEC, "-n", 2, "--report-bindings", "true").stderr
        self.assertIn("rank 1: ", bindings)
        self.assertIn(bindings, self.run_checked(TOOL, "info", "-n", 2))

    def test_invalid_arguments_are_reported(self) -> None:
        for arguments, message in [
                ("explian", "list, explain"), ("explain allreduce", "takes one algorithm"),
                ("explain allreduce rab3", "rab1, rab2"), ("explain barrier -n 65", "at most 64"),
                ("explain barrier -n 2x", '-n is "2x"'), ("explain barrier -o x.png", ".svg"),
                ("explain scatter linear -n 2 --root 2", "the last rank is 1"),
                ("verify --model", "verify takes no --model"), ("compare", "one collective"),
                ("compare bcast --alpha fast", '--alpha is "fast"'),
                ("verify ./absent.c", "cannot open ./absent.c")]:
            self.assert_fails(run_command(TOOL, *arguments.split(), cwd=self.scratch), 2, message)

    @unittest.skipUnless(CHROMIUM, "needs the package chromium")
    def test_html_navigates_by_button_and_keyboard(self) -> None:
        page = self.scratch / "page.html"
        self.run_checked(TOOL, "explain", "allreduce", "rab2", "-o", page)
        self.assertNotRegex(page.read_text(), r"src=|href=|https?:")
        page.write_text(page.read_text() + """<script>
            const seen = [], press = key => dispatchEvent(new KeyboardEvent('keydown', {key}));
            for (const act of [() => {}, () => next.click(), () => press('ArrowRight'),
                               () => back.click(), () => press('End'), () => press('ArrowRight'),
                               () => press('ArrowLeft'), () => press('Home')]) {
              act();
              seen.push(rounds.flatMap((round, i) => round.offsetHeight ? [i] : []));
            }
            document.title = seen.join(' ');</script>""")
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                 "--disable-background-networking", "--disable-component-update", "--disable-sync",
                 f"--user-data-dir={self.scratch}/profile", *["--no-sandbox"] * (os.geteuid() == 0)]
        self.assertIn("<title>3 4 5 4 6 6 5 0</title>",
                      self.run_checked(CHROMIUM, *flags, "--dump-dom", f"{page.as_uri()}#3"))
