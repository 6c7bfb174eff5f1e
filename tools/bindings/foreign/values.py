"""Reads a foreign ABI's table of values. libmini_mpi/abi/README.md describes the format."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from .. import kinds
from ..constants import Constant, read_constants
from ..predefined import KIND_BY_TYPE
from ..table import TableError

DIRECTORY = Path("libmini_mpi/abi")
ABI_NAMES = ("mpich", "openmpi")
BIT_DOMAINS = ("assertion", "file_mode")


@dataclass(frozen=True)
class Value:
    name: str
    c_type: str
    number: int  # for a handle, its value in Fortran
    symbol: str = ""  # the object, function or variable that the library exports for it
    substitute: str = ""  # the constant that it becomes in the ABI that lacks it


@dataclass(frozen=True)
class Abi:
    name: str
    standard: dict[str, Constant]
    values: dict[str, Value]  # of every standard constant, and of the ABI's own

    def list_handles(self) -> list[Value]:
        return [value for value in self.values.values() if value.c_type in KIND_BY_TYPE]


def parse_value(line: str, own_type: str, standard: dict[str, Constant]) -> Value:
    match = re.fullmatch(r"(\w+)(?: +(-?\d\w*|function|variable))?(?: +(\w+))?(?: +as (\w+))?",
                         line)
    if not match or not (match[2] or match[4]):
        raise TableError(f"expected NAME [VALUE [SYMBOL]] [as NAME], not '{line}'")
    name, number, symbol, substitute = match.groups("")
    for required in filter(None, (substitute, "" if own_type else name)):
        if required not in standard:
            raise TableError(f"{required} is not in constants.txt")
    c_type = own_type or standard[name].c_type
    if number in ("", "function", "variable"):
        return Value(name, c_type, standard[name].value,
                     name if number == "variable" else symbol, substitute)
    # Hexadecimal values are the bits of an int.
    return Value(name, c_type, (int(number, 0) + 2**31) % 2**32 - 2**31, symbol, substitute)


def complete_permutation(mapping: dict[int, int]) -> dict[int, int]:
    """Extends the injective `mapping` to a permutation.

    An invalid value thus never becomes a valid one, and every value survives a round trip.
    """
    sources, targets = set(mapping), set(mapping.values())
    return mapping | dict(zip(sorted(targets - sources), sorted(sources - targets)))


def is_in_domain(name: str, domain: str) -> bool:
    return bool(re.fullmatch(kinds.DOMAINS[domain], name))


def get_export_mapping(abi: Abi, domain: str) -> dict[int, int]:
    """Returns the permutation from standard values to foreign values, without substitutes."""
    return complete_permutation({
        abi.standard[name].value: value.number for name, value in abi.values.items()
        if name in abi.standard and is_in_domain(name, domain) and not value.substitute})


def read_abi(name: str) -> Abi:
    standard = {constant.name: constant
                for constant in read_constants(Path("libmini_mpi/api/constants.txt"))}
    abi = Abi(name, standard, {})
    path = DIRECTORY / f"{name}.txt"
    own_type = ""
    for line_number, line in enumerate(path.read_text().splitlines(), 1):
        try:
            if line.startswith("["):
                own_type = line.strip("[]")
            elif line and not line.startswith("#"):
                value = parse_value(line, own_type, standard)
                abi.values[value.name] = value
        except TableError as error:
            raise TableError(f"{path}:{line_number}: {error}") from None
    exports = {domain: get_export_mapping(abi, domain) for domain in kinds.DOMAINS}
    for constant in standard.values():
        if constant.name not in abi.values:
            if constant.c_type in KIND_BY_TYPE:
                raise TableError(f"{path} has no value for the handle {constant.name}")
            number = next((mapping.get(constant.value, constant.value)
                           for domain, mapping in exports.items()
                           if is_in_domain(constant.name, domain)), constant.value)
            abi.values[constant.name] = Value(constant.name, constant.c_type, number)
        elif (value := abi.values[constant.name]).substitute:
            abi.values[value.name] = replace(value, number=abi.values[value.substitute].number)
    return abi
