"""Selects the routines of each Fortran binding."""

from dataclasses import dataclass

from .. import kinds
from ..calls import Call, derive_calls, get_integer_type
from ..table import Entry, Parameter, flatten_parameters

# What the standard appends to the specific name of a routine whose buffers are assumed-rank.
DESCRIPTOR_SUFFIXES = {"classic": "_fts", "f08": "_f08ts"}


def get_binding_label(specific_name: str) -> str:
    """Returns the linker name of the entry point that takes C descriptors."""
    return f"mini_mpi_{specific_name.lower()}"


@dataclass(frozen=True)
class Routine:
    call: Call
    classic: bool  # in mpif.h and the module mpi
    f08: bool
    is_override: bool = False  # defined in fortran.api, with a Fortran-specific body
    has_sections: bool = True  # False in a foreign ABI, whose modules pass no descriptors

    @property
    def parameters(self) -> list[Parameter]:
        return flatten_parameters(self.call.parameters)

    @property
    def returns(self) -> str:
        """The C type of a function's result, "void", or "" for a subroutine that has `ierror`."""
        return self.call.entry.returns

    @property
    def returns_pointer(self) -> bool:
        """The module mpi has such a routine twice: for an integer, and as _cptr for a C_PTR."""
        return any(parameter.kind == "pointer" for parameter in self.parameters)

    @property
    def buffers(self) -> list[Parameter]:
        return [item for item in self.parameters if item.kind in ("address", "data")]

    @property
    def is_partitioned(self) -> bool:
        return any(parameter.name == "partitions" for parameter in self.parameters)

    @property
    def takes_descriptors(self) -> bool:
        """Whether MPI uses a buffer outside the call, so that a temporary copy would be wrong."""
        name = self.call.name.removesuffix("_c")
        return self.has_sections and bool(self.buffers) and (
            any(parameter.kind in ("request", "win") for parameter in self.parameters)
            or name.endswith(("_begin", "_end", "_attach", "_attach_buffer", "F_sync_reg")))

    @property
    def generic_name(self) -> str:
        """A generic interface cannot resolve by callback type, so such routines keep _c."""
        if any(kinds.is_callback(parameter.kind) for parameter in self.parameters):
            return self.call.name
        return self.call.name.removesuffix("_c")


def widens_integer(call: Call) -> bool:
    """MPI_Aint and MPI_Count are one kind in Fortran, where only `int` can become wider."""
    return any(get_integer_type(parameter.kind, False) == "int" != get_integer_type(parameter.kind,
                                                                                    True)
               for parameter in flatten_parameters(call.parameters)
               if parameter.kind in kinds.INTEGERS)


def derive_routines(c_entries: list[Entry], fortran_entries: list[Entry]) -> list[Routine]:
    overrides = {entry.name: entry for entry in fortran_entries}
    routines = [Routine(Call(entry.name, entry, entry.name.endswith("_c")),
                        classic=not entry.name.endswith("_c"),
                        f08=not entry.flags & {"mpi1", "not_f08"}, is_override=True)
                for entry in fortran_entries]
    # Entries with `-> type` exist only in C, unless fortran.api defines them.
    for call in derive_calls([entry for entry in c_entries if not entry.returns]):
        if call.name in overrides and "not_f08" not in overrides[call.name].flags:
            continue
        if not call.large or widens_integer(call):
            classic = not call.large and call.name not in overrides
            routines.append(Routine(call, classic, f08=True))
    return routines
