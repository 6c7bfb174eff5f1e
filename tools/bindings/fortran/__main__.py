"""Usage, from the top of the source tree: python3 -m tools.bindings.fortran BUILD_DIRECTORY"""

import sys
from pathlib import Path

from ..__main__ import API, write_if_changed
from ..constants import read_constants
from ..table import TableError, read_chapter
from . import declarations
from .bodies import write_entry_point_files
from .routines import Routine, derive_routines

FORTRAN = Path("libmini_mpi/fortran")


def fill_template(template: str, **parts: list[str]) -> str:
    text = (FORTRAN / f"{template}.in").read_text()
    for name, lines in parts.items():
        text = text.replace(f"@{name}@", "\n".join(lines))
    return text


def read_routines() -> tuple[list[Routine], list[str]]:
    """Returns the routines of all bindings, and the headers that their bodies need."""
    overrides = read_chapter(FORTRAN / "fortran.api")
    entries = [entry for path in sorted(API.glob("*.api")) for entry in read_chapter(path).entries]
    return derive_routines(entries, overrides.entries), overrides.includes


def generate_files(build: Path) -> None:
    routines, body_includes = read_routines()
    classic = [routine for routine in routines if routine.classic]
    callbacks = derive_routines([], read_chapter(FORTRAN / "callbacks.api").entries)
    constants = declarations.convert_constants(read_constants(API / "constants.txt"))
    sentinels = (FORTRAN / "sentinels.inc").read_text().splitlines()
    header_only = declarations.write_external_functions(classic)
    header_only += (FORTRAN / "integer_check.inc").read_text().splitlines()

    def write_header(is_module: bool) -> str:
        return fill_template("mpif.h",
                             CONSTANTS=declarations.write_classic_constants(constants, is_module),
                             SENTINELS=sentinels, HEADER_ONLY=[] if is_module else header_only)

    write_if_changed(build / "include/mpif.h", write_header(is_module=False))
    includes = [f"{FORTRAN}/{name}.h" for name in ("special_values", "section_type", "staging")]
    sources = {
        **write_entry_point_files(routines, includes + body_includes),
        "mini_mpi_types.f90": fill_template(
            "mini_mpi_types.f90", HANDLES=declarations.write_handle_types(),
            COMPARISONS=declarations.write_comparisons()),
        "mpi.f90": fill_template("mpi.f90", HEADER=write_header(is_module=True).splitlines()[2:],
                                 INTERFACES=declarations.write_classic_interfaces(classic)),
        "mpi_f08.f90": fill_template(
            "mpi_f08.f90", CONSTANTS=declarations.write_f08_constants(constants),
            SENTINELS=sentinels,
            CALLBACKS=declarations.write_callback_interfaces(callbacks),
            INTERFACES=declarations.write_f08_interfaces(
                [routine for routine in routines if routine.f08])),
    }
    for name, text in sources.items():
        write_if_changed(build / "generated/fortran" / name, text)


if __name__ == "__main__":
    try:
        generate_files(Path(sys.argv[1]))
    except TableError as error:
        sys.exit(str(error))
