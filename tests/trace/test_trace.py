"""mpiexec --trace and MINI_MPI_TRACE. Every trace is validated against Perfetto's format rules."""

import json
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from operator import itemgetter
from typing import Any

from tests.support.launching import MPICC, MPIEXEC, PROGRAMS, LaunchTest, Result, run_command


@dataclass
class Slice:
    rank: int
    name: str
    args: dict[str, Any]
    end: Decimal
    parent: "Slice | None"

    @property
    def call(self) -> str:
        return self.parent.call if self.parent else self.name


@dataclass
class Trace:
    result: Result
    slices: list[Slice] = field(default_factory=list)
    flows: list[tuple[Slice, Slice]] = field(default_factory=list)
    async_steps: list[tuple[int, str, int]] = field(default_factory=list)

    def find_slices(self, name: str, rank: int = 0) -> list[Slice]:
        return [item for item in self.slices if (item.name, item.rank) == (name, rank)]

    def list_calls(self, rank: int) -> list[str]:
        return [item.name for item in self.slices if item.rank == rank and not item.parent]

    def get_call_count(self, call: str) -> int:
        row = re.search(rf"^{call} +(\d+) ", self.result.stderr, re.MULTILINE)
        return int(row[1]) if row else 0


class TraceTest(LaunchTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        subprocess.run([MPICC, PROGRAMS / "traced.c", "-o", cls.scratch / "traced"], check=True)

    def parse_trace(self, result: Result, status: int = 0) -> Trace:
        self.assertEqual(result.returncode, status, result.stderr)
        text = (self.scratch / "run.json").read_text(encoding="utf-8")
        self.assertNotIn("<", text)
        events = [event for event in json.loads(text, parse_float=Decimal)["traceEvents"]
                  if event["ph"] != "M"]
        trace = Trace(result)
        stacks: dict[int, list[Slice]] = defaultdict(list)
        flows: dict[int, Slice] = {}
        async_steps = set()
        for event in sorted(events, key=itemgetter("ts")):
            stack = stacks[event["tid"]]
            while stack and stack[-1].end <= event["ts"]:
                stack.pop()
            if event["ph"] == "X":
                end = event["ts"] + event["dur"]
                self.assertTrue(not stack or end <= stack[-1].end, f"{event} does not nest")
                stack.append(Slice(event["pid"], event["name"], event["args"], end,
                                   stack[-1] if stack else None))
                trace.slices.append(stack[-1])
            elif event["ph"] == "s":
                self.assertNotIn(event["id"], flows)
                flows[event["id"]] = stack[-1]
            elif event["ph"] == "f":
                self.assertEqual(event["bp"], "e")
                trace.flows.append((flows.pop(event["id"]), stack[-1]))
            elif event["ph"] == "b":
                async_steps.add(event["id2"]["local"])
            else:
                async_steps.remove(event["id2"]["local"])
                trace.async_steps.append((event["pid"], event["name"], event["args"]["step"]))
        self.assertEqual((flows, async_steps), ({}, set()))
        return trace

    def trace_mpiexec_job(self, rank_count: int, scenario: str, *flags: str,
                          status: int = 0) -> Trace:
        return self.parse_trace(run_command(MPIEXEC, "--trace", "run.json", *flags, "-n",
                                            rank_count,
                                            "./traced", scenario,
                                            cwd=self.scratch), status)

    def trace_direct_job(self, *arguments: str, status: int = 0) -> Trace:
        return self.parse_trace(run_command("./traced", *arguments,
                                            env={"MINI_MPI_TRACE": "run.json"},
                                            cwd=self.scratch), status)

    def assert_messages(self, trace: Trace) -> None:
        self.assertEqual(trace.list_calls(1)[-4:], ["MPI_Recv"] * 3 + ["MPI_Finalize"])
        self.assertEqual(
            [(start.call, start.args, end.call, end.args) for start, end in trace.flows],
            [("MPI_Isend", {"to": 1, "tag": tag, "bytes": size},
              "MPI_Recv", {"from": 0, "tag": tag, "bytes": size})
             for tag, size in ((2, 1 << 20), (1, 20000), (0, 8))])
        self.assertEqual((trace.get_call_count("MPI_Recv"), trace.get_call_count("MPI_Finalize")),
                         (3, 2))

    def test_calls_and_messages(self) -> None:
        trace = self.trace_mpiexec_job(2, "messages")
        self.assertEqual(trace.list_calls(0), ["MPI_Init_thread", "MPI_Comm_rank", "MPI_Comm_size",
                                               *["MPI_Isend"] * 3, "MPI_Waitall", "MPI_Finalize"])
        self.assert_messages(trace)

    def test_embedded_job(self) -> None:
        self.assert_messages(self.trace_direct_job("messages", "embedded"))

    def test_singleton_job(self) -> None:
        self.assertEqual(self.trace_direct_job("collectives").list_calls(0)[-4:],
                         ["MPI_Allreduce", "MPI_Iallreduce", "MPI_Wait", "MPI_Finalize"])

    def test_shared_steps(self) -> None:
        flows = self.trace_mpiexec_job(3, "collectives").flows
        self.assertEqual(
            sorted((start.rank, start.name, end.rank, end.name) for start, end in flows),
            [(sender, "post", reader, "collect") for sender in range(3) for reader in range(3)
             if sender != reader for _ in ("blocking", "nonblocking")])

    def test_rounds(self) -> None:
        trace = self.trace_mpiexec_job(4, "collectives", "--algo", "allreduce=recursive_doubling")
        self.assertEqual(
            sorted((start.parent.args["step"], start.rank, end.rank) for start, end in trace.flows
                   if start.parent and start.parent.name == "recursive_doubling"),
            [(step, rank, rank ^ 1 << step) for step in range(2) for rank in range(4)])
        self.assertEqual(sorted(trace.async_steps), [(rank, "recursive_doubling", step)
                                                     for rank in range(4) for step in range(2)])

    def test_names_are_escaped(self) -> None:
        trace = self.trace_mpiexec_job(1, "names")
        self.assertEqual(trace.find_slices("MPI_Barrier")[0].args["comm"],
                         '"},\\\n</script>\xe9' + "\ufffd" * 4)
        self.assertEqual(trace.list_calls(0)[-1], "MPI_Finalize")

    def test_overflow_keeps_last_events_and_counts_all(self) -> None:
        trace = self.trace_mpiexec_job(33, "flood")
        self.assertEqual(trace.list_calls(0), ["MPI_Comm_size"] * 16383 + ["MPI_Finalize"])
        self.assertEqual(trace.get_call_count("MPI_Comm_size"), 40033)
        self.assertIn("lacks 23620 earlier", trace.result.stderr)

    def test_polls_are_merged_per_thread(self) -> None:
        trace = self.trace_mpiexec_job(1, "threads")
        self.assertEqual([item.args["calls"] for item in trace.find_slices("MPI_Iprobe")],
                         [1000, 1000])
        self.assertEqual(trace.get_call_count("MPI_Iprobe"), 2000)

    def test_killed_rank(self) -> None:
        for trace in (self.trace_mpiexec_job(2, "killed", status=137),
                      self.trace_direct_job("killed", status=-9),
                      self.trace_direct_job("killed", "embedded", status=137)):
            self.assertEqual([item.name for item in trace.slices
                              if item.rank == 0 and "unfinished" in item.args],
                             ["MPI_Reduce_local"])

    def test_deadlock(self) -> None:
        for trace in (self.trace_mpiexec_job(2, "deadlock", status=123),
                      self.trace_direct_job("deadlock", status=123)):
            self.assertTrue(trace.find_slices("MPI_Recv")[0].args["unfinished"])

    def test_unwritable_trace_paths(self) -> None:
        program = self.scenario_program.read_bytes()
        for path, reason in ((self.scratch / "none/run.json", "No such file"),
                             (self.scenario_program, "that file exists and is not a trace"),
                             ("/dev/full", "No space left")):
            self.assert_fails(run_command(MPIEXEC, "--trace", path, "-n", 1, self.scenario_program),
                              1,
                              f"cannot write the trace to {path}: {reason}")
        self.assertEqual(self.scenario_program.read_bytes(), program)
