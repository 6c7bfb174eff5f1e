"""Writes the entry points in C. One body serves all three bindings, which share one ABI.

`f_NAME` is what Fortran passes, and `NAME` is the argument in its C form.
"""

from dataclasses import dataclass, field

from .. import kinds
from ..arguments import make_block
from ..calls import get_integer_type
from ..entry import BANNER
from ..table import Parameter
from .routines import Routine
from .sections import get_staging_hooks, write_descriptor_entry_points

# Replacements for the table's length expressions that use the library's internal objects.
LENGTHS = {
    "comm->peer_count": "mini_mpi_get_peer_count(comm)",
    "topology_get_indegree(comm)": "mini_mpi_get_degree(comm, false)",
    "topology_get_outdegree(comm)": "mini_mpi_get_degree(comm, true)",
}


@dataclass
class Conversion:
    formal: str  # the type that Fortran's pointer points to
    before: list[str]
    after: list[str] = field(default_factory=list)
    has_length: bool = False  # a string, whose length follows all other arguments


def convert_pointer(formal: str, name: str, function: str = "") -> Conversion:
    return Conversion(formal, [f"{formal} *{name} = {function}(f_{name});"])


def convert_index_output(parameter: Parameter) -> Conversion:
    name = parameter.name
    conversion = convert_pointer("int", name)
    if parameter.length:
        conversion.before.append("*f_outcount = 0;")
        conversion.after = make_block("for (int i = 0; i < *outcount; i++)", [f"{name}[i]++;"])
    else:
        conversion.before.append(f"*{name} = MPI_UNDEFINED;")
        conversion.after = [f"*{name} += *{name} != MPI_UNDEFINED;"]
    return conversion


def convert_integer(parameter: Parameter, routine: Routine) -> Conversion:
    name, c_type = parameter.name, get_integer_type(parameter.kind, routine.call.large)
    if parameter.kind == "index":
        return convert_index_output(parameter)
    if parameter.direction == "in" and not parameter.length:
        return Conversion(c_type, [f"{c_type} {name} = *f_{name};"])
    conversion = convert_pointer(c_type, name, "convert_weights" if parameter.kind == "weight"
                                 else "")
    if parameter.kind == "logical" and not parameter.length:
        conversion.before.append(f"*{name} = 0;")
        conversion.after = [f"*{name} = *{name} != 0;"]
    if any(other.length == f"*{name}" for other in routine.parameters):
        # A string's capacity, which in C counts the terminator.
        conversion.before += [f"bool has_capacity = *{name} > 0;",
                              f"*{name} += has_capacity && *{name} < INT_MAX;"]
        conversion.after = [f"*{name} -= *{name} > 0;"]
    return conversion


def get_converter_name(kind: str, direction: str) -> str:
    stem = kinds.HANDLES[kind].capitalize().replace("Datatype", "Type")
    return f"PMPI_{stem}_{direction}"


def convert_handle(parameter: Parameter) -> Conversion:
    name, kind = parameter.name, parameter.kind
    c_type = kinds.get_handle_type(kind)
    converted = f"{get_converter_name(kind, 'fromint')}(*f_{name})"
    if parameter.direction == "in":
        return Conversion("int", [f"{c_type} {name} = {converted};"])
    initial = kinds.get_null_handle(kind) if parameter.direction == "out" else converted
    return Conversion("int", [f"{c_type} {name}[1] = {{{initial}}};"],
                      [f"*f_{name} = {get_converter_name(kind, 'toint')}(*{name});"])


def convert_handle_array(parameter: Parameter, routine: Routine) -> Conversion:
    name, kind = parameter.name, parameter.kind
    c_type, null = kinds.get_handle_type(kind), kinds.get_null_handle(kind)
    length = LENGTHS.get(parameter.length, parameter.length)
    for compound in routine.call.parameters:
        if parameter in compound.parts and "in_place" in compound.modifiers:
            length = f"{compound.name} == MPI_IN_PLACE ? 0 : {length}"
    loop = f"for (MPI_Count i = 0; i < {name}_length; i++)"
    initial = (null if parameter.direction == "out"
               else f"{get_converter_name(kind, 'fromint')}(f_{name}[i])")
    store = [f"f_{name}[i] = {get_converter_name(kind, 'toint')}({name}[i]);"]
    if parameter.direction == "out":
        store = make_block(f"if ({name}[i] != {null})", store)
    return Conversion(
        "int",
        [f"MPI_Count {name}_length = {length};",
         f"{c_type} {name}_stack[MAX_STACK_HANDLES], *{name} = {name}_stack;",
         f"{name}_stack[0] = {null};",
         *make_block(f"if ({name}_length > MAX_STACK_HANDLES)",
                     [f"{name} = mini_mpi_allocate({name}_length, sizeof({c_type}));"]),
         *make_block(loop, [f"{name}[i] = {initial};"])],
        [*make_block(loop, store * (parameter.direction != "in")),
         *make_block(f"if ({name} != {name}_stack)", [f"free({name});"])])


def convert_string(parameter: Parameter, routine: Routine) -> Conversion:
    name = parameter.name
    if parameter.direction == "in":
        # The standard keeps the leading blanks of an object's name, and of no other string.
        keeps_blanks = str(routine.call.name.endswith("_set_name")).lower()
        copy = f"mini_mpi_create_c_string(f_{name}, {name}_length, {keeps_blanks})"
        return Conversion("char", [f"char *{name} = {copy};"], [f"free({name});"], True)
    capacity = (f"{parameter.length} + 1" if parameter.length.startswith("MPI_MAX")
                else "INFO_VALUE_CAPACITY")
    conditions = ["!error", *["has_capacity"] * parameter.length.startswith("*"),
                  *["*flag"] * any(other.name == "flag" for other in routine.parameters)]
    copy_out = f"mini_mpi_copy_to_fortran_string({name}, f_{name}, {name}_length);"
    return Conversion("char", [f"char {name}[{capacity}];", f"{name}[0] = 0;"],
                      make_block(f"if ({' && '.join(conditions)})", [copy_out]), True)


def has_no_conversion(parameter: Parameter) -> bool:
    return parameter.kind in ("argv", "argvs") or "Datarep" in parameter.kind


def convert_argument(parameter: Parameter, routine: Routine) -> Conversion:
    name, kind = parameter.name, parameter.kind
    if "unused" in parameter.modifiers and routine.is_override:
        return Conversion("void", [f"(void)f_{name};"])
    if has_no_conversion(parameter) or (
            kind == "string" and any(map(has_no_conversion, routine.parameters))):
        # Only in unsupported calls. Any MPI rejects them, because their strings are null.
        return Conversion("void", [f"(void)f_{name};", f"void *{name} = nullptr;"])
    if kind in kinds.INTEGERS:
        return convert_integer(parameter, routine)
    if kind in kinds.HANDLES:
        return (convert_handle_array(parameter, routine) if parameter.length
                else convert_handle(parameter))
    if kind == "string":
        return convert_string(parameter, routine)
    if kind == "status":
        return convert_pointer("MPI_Status", name, "convert_status")
    if kinds.is_callback(kind):
        return convert_pointer("procedure", name)
    return convert_pointer("void", name, "convert_address" if kind in ("address", "data") else "")


def write_call(routine: Routine) -> list[str]:
    if not routine.is_override:
        arguments = ", ".join(parameter.name for parameter in routine.parameters)
        return [f"int error = CALL({routine.call.name})({arguments});"]
    if routine.returns:
        return [f"{'return ' * (routine.returns != 'void')}{routine.call.entry.body[0]};"]
    return [f"{line};" if " = " in line else f"int error = {line};"
            for line in routine.call.entry.body]


def write_entry_point(routine: Routine, prefix: str) -> list[str]:
    pairs = [(parameter, convert_argument(parameter, routine)) for parameter in routine.parameters]
    pointers = {f"f_{parameter.name}": conversion.formal for parameter, conversion in pairs}
    pointers |= {} if routine.returns else {"ierror": "int"}
    formal = [f"{c_type} *{name}" for name, c_type in pointers.items()]
    formal += [f"size_t {parameter.name}_length" for parameter, conversion in pairs
               if conversion.has_length]
    # The length of an array may depend on any plain argument.
    ordered = [conversion for parameter, conversion in sorted(
        pairs, key=lambda pair: pair[0].kind in kinds.HANDLES and bool(pair[0].length))]
    name = prefix + routine.call.name
    function = f"{'f' if routine.classic else 'f08'}_{name}"
    before_call, after_call = get_staging_hooks(routine) if routine.has_sections else ([], [])
    body = [*(line for conversion in ordered for line in conversion.before),
            *before_call, *write_call(routine),
            *(line for conversion in ordered for line in conversion.after), *after_call,
            *make_block("if (ierror)", ["*ierror = error;"] * (not routine.returns))]
    names = [name] * routine.classic + [f"{name}_f08"] * routine.f08
    if routine.classic and routine.returns_pointer:
        names.append(f"{name}_cptr")
    head = f"static {routine.returns or 'void'} {function}({', '.join(formal) or 'void'})"
    lines = make_block(head, body)
    lines += [f'MANGLED_ALIASES({function}, "{alias.lower()}", "{alias.upper()}");'
              for alias in names]
    if routine.takes_descriptors:
        lines = ["__attribute__((noinline))", *lines,
                 *write_descriptor_entry_points(routine, prefix, function, pointers)]
    return [*lines, ""]


def write_entry_points(routines: list[Routine], includes: list[str], prefix: str) -> str:
    return "\n".join([BANNER, f"#define CALL(name) {prefix}##name", "", "#include <limits.h>", "",
                      *(f'#include "{header}"' for header in includes), "",
                      *(line for routine in routines
                        for line in write_entry_point(routine, prefix))])


def write_entry_point_files(routines: list[Routine], includes: list[str]) -> dict[str, str]:
    return {"entries.c": write_entry_points(routines, includes, "MPI_"),
            "pmpi_entries.c": write_entry_points(routines, includes, "PMPI_")}
