"""Writes mpi.h."""

from itertools import groupby

from . import kinds
from .calls import derive_calls, format_signature
from .constants import Constant
from .table import Chapter


def format_definition(constant: Constant) -> str:
    if constant.c_type != "int":
        return f"#define {constant.name} (({constant.c_type}){constant.value})"
    value = f"({constant.value})" if constant.value < 0 else constant.value
    return f"#define {constant.name} {value}"


def format_section(title: str, lines: list[str]) -> str:
    return f"/* {title} */\n\n" + "\n".join(lines)


def write_fortran_conversions() -> str:
    stems = [kinds.get_call_stem(name) for name in kinds.OBJECTS]
    return "\n".join(f"#define {prefix}{stem}_{old} {prefix}{stem}_{new}"
                     for stem in stems
                     for old, new in (("c2f", "toint"), ("f2c", "fromint"))
                     for prefix in ("MPI_", "PMPI_"))


def write_mpi_header(template: str, constants: list[Constant], chapters: list[Chapter]) -> str:
    definitions = [format_section(heading, [format_definition(constant) for constant in group])
                   for heading, group in groupby(constants, lambda constant: constant.heading)]
    functions = [format_section(chapter.title, [f"{format_signature(call, prefix)};"
                                                for call in derive_calls(chapter.entries)
                                                for prefix in ("MPI_", "PMPI_")])
                 for chapter in chapters]
    return (template.replace("@CONSTANTS@", "\n\n".join(definitions))
            .replace("@FUNCTIONS@", "\n\n".join(functions))
            .replace("@FORTRAN_CONVERSIONS@", write_fortran_conversions()))
