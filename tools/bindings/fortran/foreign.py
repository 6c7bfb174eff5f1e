"""Writes the sources of each foreign ABI's Fortran library.

Usage, from the top of the source tree: python3 -m tools.bindings.fortran.foreign OUTPUT_DIRECTORY
"""

import sys
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from .. import kinds
from ..__main__ import write_if_changed
from ..entry import BANNER
from ..foreign.values import ABI_NAMES, Value, read_abi
from .__main__ import FORTRAN, read_routines
from .bodies import write_entry_point_files

FOREIGN = FORTRAN / "foreign"

# The C declarations of the sentinels that are not an int.
STATUS_MEMBER = "int {}[sizeof(MPI_Status) / sizeof(int)]"
MEMBER_DECLARATIONS = {"STATUS_IGNORE": STATUS_MEMBER, "STATUSES_IGNORE": STATUS_MEMBER,
                       "ARGV_NULL": "char {}", "ARGVS_NULL": "char {}"}


@dataclass(frozen=True)
class FortranAbi:
    """mpich.toml describes the fields."""
    keyval_offset: int
    types_module: str
    equal: str
    unequal: str
    sizeof_names: list[str]
    sizeof_suffixes: list[str]
    sizeof_types: dict[str, int]
    common_blocks: dict[str, list[str]]


def write_values_header(abi: FortranAbi, values: dict[str, Value]) -> list[str]:
    lines = ["#pragma once", "", '#include "mpi.h"', "",
             f"#define FORTRAN_KEYVAL_OFFSET {abi.keyval_offset}",
             *(f"#define FORTRAN_{name} {values[f'MPI_{name}'].number}" for name in ("LB", "UB"))]
    for block, sentinels in abi.common_blocks.items():
        names = [sentinel.removeprefix("MPI_") for sentinel in sentinels]
        lines += ["", f"extern struct {block} {{",
                  *(f"    {MEMBER_DECLARATIONS.get(name, 'int {}').format(name.lower())};"
                    for name in names),
                  f'}} {block}_ __attribute__((visibility("default")));',
                  *(f"#define FORTRAN_{name} ((void *)&{block}_.{name.lower()})"
                    for name in names)]
    return lines


def compute_type_hash(qualified_name: str) -> int:
    """Returns the number by which gfortran identifies a derived type at run time."""
    value = 0
    for character in qualified_name:
        value = (value * 65599 + ord(character)) % 2**32
    return value % 10**8


def write_module_symbols(abi: FortranAbi) -> list[str]:
    prefix = f"__{abi.types_module}_MOD_"
    lines = []
    for kind in (*kinds.OBJECTS, "status"):
        name = f"{abi.types_module}_Mpi_{kind}"
        size = "sizeof(MPI_Status)" if kind == "status" else "sizeof(int)"
        lines.append(
            f'DEFINE_TYPE({kind}, {size}, {compute_type_hash(name)}, "{prefix}", "{name}");')
    for function, pattern in (("are_handles_equal", abi.equal),
                              ("are_handles_unequal", abi.unequal)):
        lines += [f'ALIAS({function}, "{prefix}{pattern.format(kind=kind)}");'
                  for kind in kinds.OBJECTS]
    lines += [f"DEFINE_SIZEOF({size})" for size in sorted(set(abi.sizeof_types.values()))]
    return lines + [f'ALIAS(get_size_{size}, "{pattern.format(type=type_name, suffix=suffix)}");'
                    for type_name, size in abi.sizeof_types.items()
                    for pattern in abi.sizeof_names for suffix in abi.sizeof_suffixes]


def write_symbols_source(abi: FortranAbi) -> list[str]:
    return ['#include "fortran_values.h"', f'#include "{FOREIGN}/module_symbols.h"', "",
            *(f"struct {block} {block}_;" for block in abi.common_blocks), "",
            *write_module_symbols(abi)]


def generate_files(output_directory: Path) -> None:
    routines, includes = read_routines()
    classic = [replace(routine, f08=False, has_sections=False)
               for routine in routines if routine.classic]
    # The entry points are the same for each ABI, which the include path selects.
    files = write_entry_point_files(classic, [f"{FOREIGN}/special_values.h", *includes])
    for name in ABI_NAMES:
        abi = FortranAbi(**tomllib.loads((FOREIGN / f"{name}.toml").read_text()))
        parts = {"fortran_values.h": write_values_header(abi, read_abi(name).values),
                 "symbols.c": write_symbols_source(abi)}
        files |= {f"{name}/{file}": "\n".join([BANNER, *lines, ""])
                  for file, lines in parts.items()}
    for file, text in files.items():
        write_if_changed(output_directory / file, text)


if __name__ == "__main__":
    generate_files(Path(sys.argv[1]))
