"""Writes a foreign ABI's mpi.h, for the Fortran libraries and the tests."""

from .. import kinds
from ..calls import Call, format_signature
from ..predefined import KIND_BY_TYPE
from .entry import get_prefix
from .tables import is_function, list_objects
from .values import Abi, Value


def format_definition(value: Value) -> str:
    if value.symbol == value.name:
        return f"extern {value.c_type} const {value.name};"
    if is_function(value):
        return f"#define {value.name} (({value.c_type}){value.symbol})"
    cast = "" if value.c_type == "int" else f"({value.c_type})"
    operand = f"(void *){value.symbol}" if value.symbol else value.number
    return f"#define {value.name} ({cast}{operand})"


def format_handle_typedef(abi: Abi, c_type: str) -> str:
    null_handle = abi.values[kinds.get_null_handle(KIND_BY_TYPE[c_type])]
    is_pointer = null_handle.symbol or c_type == "MPI_File"
    return f"typedef {f'struct foreign_{c_type} *' if is_pointer else 'int '}{c_type};"


def write_mpi_header(template: str, standard_template: str, abi: Abi, calls: list[Call]) -> str:
    functions = {value.symbol: value.c_type.rstrip(" *") for value in abi.values.values()
                 if is_function(value)}
    sections = {
        "ABI": abi.name,
        "HANDLE_TYPES": "\n".join(format_handle_typedef(abi, c_type) for c_type in KIND_BY_TYPE),
        # The standard ABI's typedefs for the tool interface and for callbacks hold in every ABI.
        "COMMON_TYPES": standard_template[standard_template.index("typedef struct MPI_ABI_T_"):
                                          standard_template.index("@CONSTANTS@")].strip(),
        "CONSTANTS": "\n".join([
            *(f"extern char {symbol}[];" for symbol in list_objects(abi)),
            *(f"{c_type} {symbol};" for symbol, c_type in functions.items()),
            *map(format_definition, abi.values.values())]),
        "FUNCTIONS": "\n".join(f"{format_signature(call, profiling + get_prefix(call))};"
                               for call in calls for profiling in ("", "P")),
    }
    for name, text in sections.items():
        template = template.replace(f"@{name}@", text)
    return template
