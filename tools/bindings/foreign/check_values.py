"""Compares the tables of values with the headers of installed MPIs.

Usage: python3 -m tools.bindings.foreign.check_values INCLUDE_DIRECTORY...
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from ..predefined import KIND_BY_TYPE
from .values import Abi, Value, read_abi

INCLUDES = """#include <stddef.h>
#include <mpi.h>
#if __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif
"""

# These follow the release, and no argument or layout depends on them.
VERSION_NAMES = {"MPI_VERSION", "MPI_SUBVERSION"}

HIDDEN_STATUS_FIELDS = {
    "mpich": {"bytes_low": "count_lo", "bytes_high_and_cancelled": "count_hi_and_cancelled"},
    "openmpi": {"cancelled": "_cancelled", "bytes": "_ucount"},
}


def run_compiler(directory: Path, source: str, *options: str) -> str:
    return subprocess.check_output(
        ["cc", "-w", f"-I{directory}", "-I.", "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0", *options,
         "-xc", "-"], input=INCLUDES + source, text=True)


def evaluate_expressions(directory: Path, expressions: list[str], preamble: str = "") -> list[int]:
    prints = "".join(f'__builtin_printf("%ld\\n", (long)({text}));' for text in expressions)
    with tempfile.TemporaryDirectory() as scratch:
        run_compiler(directory, f"{preamble}\nint main(void) {{ {prints} }}",
                     "-o", f"{scratch}/main")
        return list(map(int, subprocess.check_output(f"{scratch}/main").split()))


def read_fortran_parameters(directory: Path) -> dict[str, int]:
    text = "".join(path.read_text() for path in directory.rglob("mpi*.h")
                   if "mpif" in path.name)
    return {name: int(number) for name, number
            in re.findall(r"parameter *\((\w+) *= *(-?\d+)\)", text, re.I)}


def compare_constants(abi: Abi, directory: Path) -> list[tuple[str, object, object]]:
    """Returns (name, our value, the header's value) for each constant that the headers define."""
    names = [name for name in abi.values if name not in VERSION_NAMES]
    declarations, *expansions = run_compiler(directory, "".join(f"@{name}\n" for name in names),
                                             "-E", "-P").split("@")
    null_datatype = re.findall(r"\w+", expansions[names.index("MPI_DATATYPE_NULL")])[-1]
    fortran = read_fortran_parameters(directory)
    results: list[tuple[str, object, object]] = []
    numeric: list[Value] = []
    for name, expansion in zip(names, map(str.strip, expansions)):
        value = abi.values[name]
        if value.symbol and value.c_type in KIND_BY_TYPE and name in fortran:
            results.append((f"{name} in Fortran", value.number, fortran[name]))
        is_undefined = expansion == name and not re.search(rf"\b{name}\b", declarations)
        # MPICH defines a datatype that its build lacks as MPI_DATATYPE_NULL.
        is_placeholder = name != "MPI_DATATYPE_NULL" and null_datatype in expansion
        if is_undefined or is_placeholder or "_Static_assert" in expansion:
            continue
        if not value.symbol:
            numeric.append(value)
        elif value.symbol == name:
            results.append((f"{name} is a variable", True,
                            bool(re.search(rf"extern [^;]*\b{name}\b", declarations))))
        else:
            results.append((name, value.symbol, re.findall(r"\w+", expansion)[-1]))
    numbers = evaluate_expressions(directory, [value.name for value in numeric])
    return results + [(value.name, value.number, number) for value, number in zip(numeric, numbers)]


def compare_layouts(abi: Abi, directory: Path) -> list[tuple[str, object, object]]:
    fields = {name: name for name in ("MPI_SOURCE", "MPI_TAG", "MPI_ERROR")}
    pairs = [("sizeof(foreign_status)", "sizeof(MPI_Status)"),
             *((f"__builtin_offsetof(foreign_status, {ours})",
                f"__builtin_offsetof(MPI_Status, {theirs})")
               for ours, theirs in (fields | HIDDEN_STATUS_FIELDS[abi.name]).items()),
             *(("8", f"sizeof(MPI_{name})") for name in ("Aint", "Count", "Offset", "File")),
             ("8" if abi.values["MPI_COMM_NULL"].symbol else "4", "sizeof(MPI_Comm)")]
    numbers = evaluate_expressions(directory, [text for pair in pairs for text in pair],
                                   f'#include "libmini_mpi/abi/{abi.name}_status.h"')
    return list(zip((theirs for _, theirs in pairs), numbers[0::2], numbers[1::2]))


def check_directory(directory: Path) -> bool:
    if not (directory / "mpi.h").exists():
        sys.exit(f"the include directory {directory} has no mpi.h")
    abi = read_abi("openmpi" if "#define OPEN_MPI " in run_compiler(directory, "", "-E", "-dM")
                   else "mpich")
    results = compare_constants(abi, directory) + compare_layouts(abi, directory)
    mismatches = [result for result in results if result[1] != result[2]]
    for name, ours, theirs in mismatches:
        print(f"{name} is {ours} in {abi.name}.txt, but {theirs} in the headers")
    print(f"{directory}: {len(results)} values of {abi.name}, {len(mismatches)} differ")
    return not mismatches


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("Usage: make check-abi-values MPI_INCLUDE_DIRECTORIES='DIRECTORY...'")
    sys.exit(not all([check_directory(Path(argument)) for argument in sys.argv[1:]]))
