"""The symbols of the libraries with MPICH's and Open MPI's ABIs, and their generator."""

import itertools
import re
import sys
import unittest

from tests.support.launching import BUILD, run_command
from tools.bindings.foreign.values import complete_permutation

LIBRARIES = {"MPICH": BUILD / "lib/mini_mpi/libmpi.so.12",
             "Open MPI": BUILD / "lib/mini_mpi/libmpi.so.40",
             "the MPI standard": BUILD / "lib/libmpi_abi.so.1"}


def list_symbols(abi_name: str) -> dict[str, str]:
    output = run_command("nm", "-D", "--defined-only", LIBRARIES[abi_name]).stdout
    return {name: kind for kind, name in re.findall(r" (\w) (\S+)$", output, re.M)}


class ForeignLibrariesTest(unittest.TestCase):
    def test_every_call_is_exported_with_its_profiling_name(self) -> None:
        calls = {name: kind for name, kind in list_symbols("the MPI standard").items()
                 if re.match("P?MPI_", name)}
        self.assertEqual((calls["MPI_Send"], calls["PMPI_Send"]), ("W", "T"))
        for abi_name in ("MPICH", "Open MPI"):
            self.assertEqual(calls.items() - list_symbols(abi_name).items(), set())

    def test_only_abi_symbols_are_exported(self) -> None:
        for abi_name in ("MPICH", "Open MPI"):
            self.assertEqual([name for name in list_symbols(abi_name)
                              if not re.match("P?MPI[XR]?_|ompi_|OMPI_C_|mini_mpi_", name)], [])

    def test_second_abi_is_refused(self) -> None:
        for first, second in itertools.permutations(LIBRARIES, 2):
            result = run_command(sys.executable, "-c", "import ctypes, sys;"
                                 "[ctypes.CDLL(path) for path in sys.argv[1:]]",
                                 LIBRARIES[first], LIBRARIES[second])
            self.assertEqual(result.returncode, 1)
            self.assertIn(f"two different ABIs, that of {first} and that of {second}",
                          result.stderr)

    def test_alias_is_the_same_abi(self) -> None:
        result = run_command(sys.executable, "-c", "import ctypes, sys;"
                             "a, b = map(ctypes.CDLL, sys.argv[1:]);"
                             "exit(a.MPI_Init(None, None) or b.MPI_Finalize())",
                             LIBRARIES["MPICH"], BUILD / "lib/mini_mpi/libmpich.so.12")
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_mapping_is_completed_to_a_permutation(self) -> None:
        self.assertEqual(complete_permutation({-1: -2, -3: -1, -4: -3}),
                         {-1: -2, -3: -1, -4: -3, -2: -4})
