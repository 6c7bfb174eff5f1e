"""Usage, from the top of the source tree: python3 -m tools.bindings.foreign BUILD_DIRECTORY"""

import re
import sys
from pathlib import Path

from ..__main__ import API, find_defined_functions, write_if_changed
from ..calls import derive_calls
from ..table import TableError, read_chapter
from .entry import make_conversion_chapter, write_chapter_source
from .header import write_mpi_header
from .tables import write_symbols_source, write_values_header
from .values import ABI_NAMES, DIRECTORY, read_abi


def generate_files(output_directory: Path) -> None:
    conversions = make_conversion_chapter()
    replaced = {entry.name for entry in conversions.entries}
    chapters = [read_chapter(path) for path in sorted([*API.glob("*.api"),
                                                       *DIRECTORY.glob("*.api")])]
    for chapter in chapters:
        chapter.entries = [entry for entry in chapter.entries if entry.name not in replaced]
    chapters.append(conversions)
    defined = find_defined_functions()
    overridden = set(re.findall(r" foreign_(\w+)[;(]", (DIRECTORY / "overrides.h").read_text()))
    files = {f"entries/{chapter.name}.c": write_chapter_source(chapter, defined, overridden)
             for chapter in chapters}
    calls = [call for chapter in chapters for call in derive_calls(chapter.entries)]
    for abi in map(read_abi, ABI_NAMES):
        files[f"{abi.name}/values.h"] = write_values_header(abi)
        files[f"{abi.name}/mpi.h"] = write_mpi_header((DIRECTORY / "mpi.h.in").read_text(),
                                                      (API / "mpi.h.in").read_text(), abi, calls)
        files[f"entries/{abi.name}_symbols.c"] = write_symbols_source(abi)
    for name, text in files.items():
        write_if_changed(output_directory / name, text)


if __name__ == "__main__":
    try:
        generate_files(Path(sys.argv[1]) / "generated/abi")
    except TableError as error:
        sys.exit(str(error))
