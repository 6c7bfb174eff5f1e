"""Derives the C functions from a table entry: large-count, nonblocking and persistent forms."""

from dataclasses import dataclass

from . import kinds
from .table import Entry, Parameter, flatten_parameters

REQUEST = Parameter("request", "request", "out")
INFO = Parameter("info", "info")


@dataclass(frozen=True)
class Call:
    name: str  # without MPI_
    entry: Entry
    large: bool
    form: str = ""  # of a collective: "blocking", "nonblocking" or "persistent"
    foreign: bool = False  # whether its arrays hold the handles of MPICH's or Open MPI's ABI

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        extra = {"nonblocking": (REQUEST,), "persistent": (INFO, REQUEST)}
        return self.entry.parameters + extra.get(self.form, ())


def has_large_form(entry: Entry) -> bool:
    if "without_c" in entry.flags:
        return False
    integers = [kinds.INTEGERS[parameter.kind] for parameter in flatten_parameters(entry.parameters)
                if parameter.kind in kinds.INTEGERS]
    return "with_c" in entry.flags or any(integer.plain != integer.large for integer in integers)


def derive_calls(entries: list[Entry]) -> list[Call]:
    """An entry named X_c replaces the large-count form that would be derived from X."""
    names = {entry.name for entry in entries}
    calls = []
    for entry in entries:
        forms = {"": entry.name}
        if "collective" in entry.flags:
            forms = {"blocking": entry.name, "nonblocking": f"I{entry.name.lower()}",
                     "persistent": f"{entry.name}_init"}
        for form, name in forms.items():
            large = name.endswith("_c")
            calls.append(Call(name, entry, large, form))
            if not large and has_large_form(entry) and f"{name}_c" not in names:
                calls.append(Call(f"{name}_c", entry, True, form))
    return calls


def get_integer_type(kind: str, large: bool) -> str:
    return kinds.INTEGERS[kind].large if large else kinds.INTEGERS[kind].plain


def format_declaration(parameter: Parameter, large: bool, name: str) -> str:
    """Returns the declaration of `parameter` in mpi.h."""
    kind = parameter.kind
    is_input = parameter.direction == "in"
    if kind in kinds.POINTERS:
        return kinds.POINTERS[kind][not is_input].format(name)
    if kinds.is_callback(kind):
        return f"{kind} *{name}"
    base = (get_integer_type(kind, large) if kind in kinds.INTEGERS
            else kinds.get_handle_type(kind) if kind in kinds.HANDLES else kind)
    if not parameter.length:
        return f"{base} {name}" if is_input else f"{base} *{name}"
    # gcc warns when a sentinel such as MPI_UNWEIGHTED is passed for something declared an array.
    declarator = f"*{name}" if kind == "weight" else f"{name}[]"
    return f"{'const ' * is_input}{base} {declarator}"


def format_signature(call: Call, prefix: str, argument_prefix: str = "") -> str:
    arguments = [format_declaration(parameter, call.large, argument_prefix + parameter.name)
                 for parameter in flatten_parameters(call.parameters)]
    arguments += ["..."] * call.entry.variadic
    return f"{call.entry.returns or 'int'} {prefix}{call.name}({', '.join(arguments) or 'void'})"
