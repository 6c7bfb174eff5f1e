"""Writes Fortran: constants, types, and interfaces that bind directly to the C functions."""

from itertools import groupby
from textwrap import wrap

from .. import kinds
from ..calls import get_integer_type
from ..constants import Constant
from ..table import Parameter
from .routines import DESCRIPTOR_SUFFIXES, Routine, get_binding_label

# -fdefault-real-8 would widen DOUBLE PRECISION to 16 bytes.
TYPES = {"int": "integer", "MPI_Aint": "integer(MPI_ADDRESS_KIND)", "double": "real(8)",
         "MPI_Offset": "integer(MPI_OFFSET_KIND)", "MPI_Count": "integer(MPI_COUNT_KIND)"}
HANDLE_TYPES = [kinds.get_handle_type(kind) for kind in kinds.OBJECTS]
OPERATORS = {"equal": "==", "unequal": "/="}

FORTRAN_INTEGERS = {"MPI_INTEGER_KIND": 4, "MPI_ADDRESS_KIND": 8, "MPI_OFFSET_KIND": 8,
                    "MPI_COUNT_KIND": 8}
FORTRAN_LOGICALS = ("MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING")


def convert_constants(constants: list[Constant]) -> list[Constant]:
    result = [Constant(name, value, "int", "") for name, value in FORTRAN_INTEGERS.items()]
    for constant in constants:
        name, value = constant.name, constant.value
        if name.startswith("MPI_F_"):
            # A status's size, and its indices, which count from 1.
            name, value = name.replace("_F_", "_"), value + (name != "MPI_F_STATUS_SIZE")
        elif name.startswith("MPI_MAX_"):
            value -= 1  # no terminator
        if constant.c_type in (*TYPES, *HANDLE_TYPES) and not name.startswith("MPI_T_"):
            result.append(Constant(name, value, constant.c_type, constant.heading))
    return result


def write_classic_constants(constants: list[Constant], is_module: bool) -> list[str]:
    """Each statement fits in columns 7 to 72, and so is valid in either source form."""
    triples = [(TYPES.get(item.c_type, "integer").upper(), item.name, str(item.value))
               for item in constants]
    triples += [("LOGICAL", name, ".TRUE." if is_module else ".FALSE.")
                for name in FORTRAN_LOGICALS]
    return [f"      {statement}" for type_name, name, value in triples
            for statement in (f"{type_name} {name}", f"PARAMETER ({name} = {value})")]


def write_f08_constants(constants: list[Constant]) -> list[str]:
    return [f"  {TYPES[item.c_type]}, parameter :: {item.name} = {item.value}"
            if item.c_type in TYPES else
            f"  type({item.c_type}), parameter :: {item.name} = {item.c_type}({item.value})"
            for item in constants] + [f"  logical, parameter :: {name} = .true."
                                      for name in FORTRAN_LOGICALS]


def write_external_functions(routines: list[Routine]) -> list[str]:
    return [f"      {statement} MPI_{name}, PMPI_{name}"
            for routine in routines if routine.returns in TYPES
            for name in [routine.call.name.upper()]
            for statement in (TYPES[routine.returns].upper(), "EXTERNAL")]


def write_handle_types() -> list[str]:
    lines = [line for name in HANDLE_TYPES
             for line in (f"  type, bind(C) :: {name}", "    integer :: MPI_VAL", "  end type")]
    for word, operator in OPERATORS.items():
        lines += [f"  private :: {name}_{word}" for name in HANDLE_TYPES]
        lines += [f"  interface operator({operator})",
                  *(f"    module procedure {name}_{word}" for name in HANDLE_TYPES),
                  "  end interface"]
    return lines


def write_comparisons() -> list[str]:
    return [line for name in HANDLE_TYPES for word, operator in OPERATORS.items()
            for line in (f"  elemental logical function {name}_{word}(a, b)",
                         f"    type({name}), intent(in) :: a, b",
                         f"    {name}_{word} = a%MPI_VAL {operator} b%MPI_VAL",
                         "  end function")]


def get_type_and_shape(parameter: Parameter, large: bool, style: str) -> tuple[str, str]:
    """`style` is "f08", "classic", or "cptr" for the classic form that returns a C_PTR."""
    kind, shape = parameter.kind, "(*)" if parameter.length else ""
    if kind == "logical":
        return "logical", shape
    if kind in kinds.INTEGERS:
        return TYPES[get_integer_type(kind, large)], shape
    if kind in kinds.HANDLES:
        return f"type({kinds.get_handle_type(kind)})" if style == "f08" else "integer", shape
    if kind == "status" and (style == "f08" or "typed" in parameter.modifiers):
        return "type(MPI_Status)", shape
    if kind == "pointer" and style != "classic":
        return "type(c_ptr)", ""
    return {"status": ("integer", "(MPI_STATUS_SIZE, *)" if shape else "(MPI_STATUS_SIZE)"),
            "range": ("integer", "(3, *)"),
            "pointer": (TYPES["MPI_Aint"], ""),
            "state": (TYPES["MPI_Aint"], ""),
            "string": ("character(*)", ""),
            "argv": ("character(*)", "(*)"),
            "argvs": ("character(*)", "(1, *)")}[kind]


def declare_dummy(parameter: Parameter, routine: Routine, style: str) -> list[str]:
    name, kind = parameter.name, parameter.kind
    if parameter in routine.buffers:
        # Without TARGET, gfortran assumes that no later call, such as MPI_Wait, touches the buffer.
        if routine.takes_descriptors:
            return [f"type(*), asynchronous, target :: {name}(..)"]
        return [f"!GCC$ attributes no_arg_check :: {name}", f"type(*), target :: {name}(*)"]
    if kinds.is_callback(kind):
        checked = style == "f08" and "Datarep" not in kind
        return [f"procedure({kind}) :: {name}" if checked else f"external :: {name}"]
    type_name, shape = get_type_and_shape(parameter, routine.call.large, style)
    # INTENT(OUT) would let the compiler discard a value that the call does not modify.
    intent = "in" if parameter.direction == "in" else "inout" if style == "f08" else ""
    return [f"{type_name}{f', intent({intent})' if intent else ''} :: {name}{shape}"]


def write_procedure(routine: Routine, name: str, declarations: list[str],
                    suffix: str = "") -> list[str]:
    names = [parameter.name for parameter in routine.parameters]
    names += ["ierror"] * (not routine.returns)
    word = "function" if routine.returns in TYPES else "subroutine"
    if word == "function":
        declarations = [*declarations, f"{TYPES[routine.returns]} :: {name}"]
    head = " &\n        ".join(wrap(f"{word} {name}({', '.join(names)}){suffix}", 90))
    return [f"    {head}", *(f"      {line}" for line in ("import", *declarations)),
            f"    end {word}"]


def write_interface_body(routine: Routine, name: str, style: str) -> list[str]:
    declarations = [line for parameter in routine.parameters
                    for line in declare_dummy(parameter, routine, style)]
    if not routine.returns:
        declarations.append(f"integer{', optional' * (style == 'f08')} :: ierror")
    if not routine.takes_descriptors:
        return write_procedure(routine, name, declarations)
    # Without BIND(C), gfortran would still pass a temporary copy of a section such as a(:)%x.
    label = get_binding_label(name if style == "f08" else name + DESCRIPTOR_SUFFIXES[style])
    return write_procedure(routine, name, declarations, f' bind(C,name="{label}")')


def write_interface(generic: str, specifics: dict[str, tuple[Routine, str]]) -> list[str]:
    """Writes the interfaces of `specifics`, each in its style, under MPI_ and PMPI_ names."""
    def write_bodies(prefix: str) -> list[str]:
        return [f"  interface {generic and prefix + generic}",
                *(line for name, (routine, style) in specifics.items()
                  for line in write_interface_body(routine, prefix + name, style)),
                "  end interface"]

    if any(routine.takes_descriptors for routine, _ in specifics.values()):
        return write_bodies("") + write_bodies("P")
    lines = [*write_bodies(""), *(f"  procedure({name}) :: P{name}" for name in specifics)]
    if generic:
        lines += [f"  interface P{generic}", *(f"    procedure P{name}" for name in specifics),
                  "  end interface"]
    return lines


def write_classic_interfaces(routines: list[Routine]) -> list[str]:
    """Most are not generic, because a generic call cannot pass an array element for an array."""
    lines = []
    for routine in routines:
        name = f"MPI_{routine.call.name}"
        specifics = {name: (routine, "classic")}
        if routine.returns_pointer:
            specifics[f"{name}_cptr"] = (routine, "cptr")
        lines += write_interface(name if routine.returns_pointer else "", specifics)
        if routine.takes_descriptors:
            # The standard's profiling wrappers rename this in their USE statement.
            lines.append(f"  external :: {name}{DESCRIPTOR_SUFFIXES['classic']}")
    return lines


def write_f08_interfaces(routines: list[Routine]) -> list[str]:
    def get_generic_name(routine: Routine) -> str:
        return routine.generic_name

    def get_specific_name(routine: Routine) -> str:
        suffix = DESCRIPTOR_SUFFIXES["f08"] if routine.takes_descriptors else "_f08"
        return f"MPI_{routine.call.name}{suffix}"

    lines = []
    for generic, group in groupby(sorted(routines, key=get_generic_name), get_generic_name):
        lines += write_interface(f"MPI_{generic}",
                                 {get_specific_name(routine): (routine, "f08")
                                  for routine in group})
    return lines


def write_callback_interfaces(callbacks: list[Routine]) -> list[str]:
    """A program's procedure must match these exactly, and the standard gives them no intents."""
    def declare_argument(parameter: Parameter) -> str:
        type_name, _ = get_type_and_shape(parameter, False, "f08")
        return f"{type_name}{', value' * (parameter.kind == 'pointer')} :: {parameter.name}"

    return [line for routine in callbacks for line in write_procedure(
        routine, f"MPI_{routine.call.name}",
        [*map(declare_argument, routine.parameters),
         *["integer :: ierror"] * (not routine.returns)])]
