"""A cmocka test has the same verdict on ranks as alone."""

import subprocess
from pathlib import Path
from typing import ClassVar
from xml.etree import ElementTree

from tests.support.launching import MPICC, PROGRAMS, LaunchTest, run_command

TABLE = PROGRAMS / "cmocka_verdicts.c"


class CmockaVerdictTest(LaunchTest):
    program: ClassVar[Path]

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.program = cls.scratch / "verdicts"
        subprocess.run([MPICC, "-std=c99", "-O2", "-Wall", "-Wextra", "-Werror",
                        "-Wno-deprecated-declarations", TABLE, "-lcmocka", "-o", cls.program],
                       check=True)

    def run_table(self, *arguments: str, check: str = "0") -> dict[str, tuple[str, str]]:
        """Returns each test's verdict and failure message, by name."""
        report = self.scratch / "report.xml"
        report.unlink(missing_ok=True)
        run_command(self.program, *arguments,
                    env={"CMOCKA_MESSAGE_OUTPUT": "xml", "CMOCKA_XML_FILE": str(report),
                         "MINI_MPI_CHECK": check})
        verdicts = {"failure": "fails", "skipped": "skips"}
        return {case.attrib["name"]: (verdicts[case[0].tag], case[0].text or "") if len(case)
                else ("passes", "") for case in ElementTree.parse(report).iter("testcase")}

    def test_verdicts_are_the_same_alone_and_on_ranks(self) -> None:
        alone, on_ranks = self.run_table("alone"), self.run_table("ranks")
        self.assertGreaterEqual(len(alone), 14)
        for name, (verdict, _) in alone.items():
            with self.subTest(name):
                self.assertEqual(verdict, name.split("_")[0])
                self.assertEqual(on_ranks[name][0], verdict, on_ranks[name][1])

    def test_verdicts_are_the_same_under_check(self) -> None:
        verdicts = self.run_table("ranks", check="1")
        self.assertGreaterEqual(len(verdicts), 16)
        for name, (verdict, message) in verdicts.items():
            with self.subTest(name):
                self.assertEqual(verdict, name.split("_")[0], message)

    def test_failure_names_rank_and_cause(self) -> None:
        lines = TABLE.read_text().splitlines()
        results = self.run_table("ranks", "fails_*")
        for name, statement in [("fails_assertion", "    assert_false(is_last_rank());"),
                                ("fails_missing_value", "    return mock_type(int);")]:
            self.assertIn(f"failed on rank 2 of 3\n{TABLE}:{lines.index(statement) + 1}: error",
                          results[name][1])
        self.assertIn("an end-of-test check failed on rank 2 of 3", results["fails_leak"][1])

    def test_filtered_test_runs_on_ranks_with_one_summary(self) -> None:
        output = self.run_checked(self.program, "ranks", "passes_with_mocks")
        self.assertEqual((output.count("[ RUN      ]"), output.count("[       OK ]")), (1, 1))
