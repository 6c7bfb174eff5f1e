"""Writes the entry points that take buffers as C descriptors. They call those of bodies.py."""

from dataclasses import dataclass, field

from ..arguments import make_block
from ..calls import get_integer_type
from ..table import Parameter
from .routines import DESCRIPTOR_SUFFIXES, Routine, get_binding_label

# The C type that each argument points to, by its name.
Formals = dict[str, str]

# C expressions that convert the descriptor {}.
FROM_NATIVE = "mini_mpi_from_native_descriptor({}, &(struct descriptor){{}})"
TO_NATIVE = "mini_mpi_to_native_descriptor({}, &(struct native_descriptor){{}})"


@dataclass
class SectionHandling:
    """The C code with which a routine handles noncontiguous buffers."""
    declarations: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)  # each returns an error code
    arguments: dict[str, str] = field(default_factory=dict)  # replacements, by formal name
    cleanup: list[str] = field(default_factory=list)


def use_staging(routine: Routine) -> SectionHandling:
    is_persistent = routine.call.name.removesuffix("_c").endswith("_init")
    handling = SectionHandling(["struct staged_request *staged = "
                                f"mini_mpi_create_staged_request({str(is_persistent).lower()});"])
    for buffer in routine.buffers:
        name, is_output = buffer.name, str(buffer.direction != "in").lower()
        handling.declarations.append(f"void *{name} = nullptr;")
        handling.steps.append(
            f'mini_mpi_stage_buffer(staged, f_{name}, "{name}", {is_output}, &{name})')
        handling.arguments[f"f_{name}"] = name
    if routine.is_partitioned:
        handling.cleanup = make_block(
            "if (!error)", ["mini_mpi_set_partition_layout(staged, *f_count, *f_datatype);"])
    handling.cleanup.append("mini_mpi_register_staged_request(staged, f_request, error);")
    return handling


def add_section_type(handling: SectionHandling, buffer: Parameter, is_large: bool) -> None:
    name, count, datatype = (part.name for part in buffer.parts)
    handling.declarations.append(
        f"struct section_type {name}_type = {{*f_{count}, *f_{datatype}, false}};")
    handling.steps.append(f'mini_mpi_create_section_type(f_{name}, "{name}", &{name}_type)')
    count_type = get_integer_type("count", is_large)
    handling.arguments[f"f_{count}"] = f"&({count_type}){{{name}_type.count}}"
    handling.arguments[f"f_{datatype}"] = f"&{name}_type.datatype"
    handling.cleanup.append(f"mini_mpi_free_section_type(&{name}_type);")


def get_section_handling(routine: Routine) -> SectionHandling:
    if routine.is_partitioned or (routine.call.form and routine.call.entry.name != "Bcast"):
        return use_staging(routine)
    handling = SectionHandling()
    has_size = any(parameter.name == "size" for parameter in routine.parameters)
    for parameter in routine.call.parameters:
        array = f'f_{parameter.name}, "{parameter.name}"'
        if parameter.kind == "buffer":
            add_section_type(handling, parameter, routine.call.large)
        elif parameter.kind == "data":
            handling.steps.append(f"mini_mpi_require_contiguous_element({array}, *f_datatype)")
        elif parameter.kind == "address" and has_size:
            handling.steps.append(f"mini_mpi_require_contiguous({array}, *f_size)")
    return handling


def format_error_handler_call(formals: Formals) -> str:
    for name, kind in (("comm", "Comm"), ("win", "Win"), ("fh", "File"), ("session", "Session")):
        if f"f_{name}" in formals:
            return f"PMPI_{kind}_call_errhandler(PMPI_{kind}_fromint(*f_{name}), error);"
    return "PMPI_Comm_call_errhandler(MPI_COMM_SELF, error);"


def write_descriptor_entry_points(routine: Routine, prefix: str, target: str,
                                  formals: Formals) -> list[str]:
    """`target` is the entry point that takes addresses, and `formals` are its arguments."""
    buffers = [f"f_{buffer.name}" for buffer in routine.buffers]

    def format_formals(descriptor: str) -> str:
        return ", ".join(f"{f'struct {descriptor}' if name in buffers else c_type} *{name}"
                         for name, c_type in formals.items())

    def format_call(function: str, buffer_format: str,
                    replacements: dict[str, str] | None = None) -> str:
        arguments = {name: buffer_format.format(name) if name in buffers else name
                     for name in formals} | (replacements or {})
        return f"{function}({', '.join(arguments.values())});"

    handling = get_section_handling(routine)
    body = [format_call(target, "{}->address")]
    if handling.steps:
        body = [*handling.declarations, "int error = MPI_SUCCESS;",
                *(line for step in handling.steps
                  for line in make_block("if (!error)", [f"error = {step};"])),
                *make_block("if (error)", [format_error_handler_call(formals)]),
                *make_block("else", [format_call(target, "{}->address",
                                                 handling.arguments | {"ierror": "&error"})]),
                *handling.cleanup, *make_block("if (ierror)", ["*ierror = error;"])]
    name = prefix + routine.call.name
    lines = make_block(f"SLOW_PATH void section_{name}({format_formals('descriptor')})", body)

    are_contiguous = " && ".join(f"is_contiguous({buffer})" for buffer in buffers)
    dispatch = [*make_block(f"if ({are_contiguous})", [format_call(target, "{}->address")]),
                *make_block("else", [format_call(f"section_{name}", "{}")])]
    specifics = [name + DESCRIPTOR_SUFFIXES[style]
                 for style in ["classic"] * routine.classic + ["f08"] * routine.f08]
    if prefix == "PMPI_":
        lines += make_block(f"static void descriptor_{name}({format_formals('descriptor')})",
                            dispatch)
        lines += make_block(f"static void native_{name}({format_formals('native_descriptor')})",
                            [format_call(f"descriptor_{name}", FROM_NATIVE)])
        return lines + [line for specific in specifics for line in (
            f'ALIAS(descriptor_{name}, "{get_binding_label(specific)}");',
            f'MANGLED_ALIASES(native_{name}, "{specific.lower()}", "{specific.upper()}");')]
    for specific in specifics:
        # Only a profiling tool defines the specific name, and without BIND(C).
        tool = f"{specific.lower()}_"
        lines += [f"TOOL_ROUTINE void {tool}({format_formals('native_descriptor')});"]
        lines += make_block(f"SLOW_PATH void tool_{specific}({format_formals('descriptor')})",
                            [format_call(tool, TO_NATIVE)])
        lines += make_block(f"static void descriptor_{specific}({format_formals('descriptor')})",
                            [*make_block(f"if ({tool})",
                                         [format_call(f"tool_{specific}", "{}"), "return;"]),
                             *dispatch])
        lines += [f'ALIAS(descriptor_{specific}, "{get_binding_label(specific)}");']
    return lines


def get_staging_hooks(routine: Routine) -> tuple[list[str], list[str]]:
    """Returns the code to run before and after a call on requests that may be staged."""
    def guard_if_staged(*lines: str) -> list[str]:
        return make_block("if (has_staged_requests())", list(lines))

    name = routine.call.name
    copy_in = "mini_mpi_copy_partitions_in(*f_request, {}, {});"
    partitioned_hooks: dict[str, tuple[list[str], list[str]]] = {
        "Pready": (guard_if_staged(copy_in.format("partition", "partition")), []),
        "Pready_range": (guard_if_staged(copy_in.format("partition_low", "partition_high")), []),
        "Pready_list": (guard_if_staged(*make_block(
            "for (int i = 0; i < length; i++)",
            [copy_in.format(*["array_of_partitions[i]"] * 2)])), []),
        "Parrived": ([], guard_if_staged(*make_block(
            "if (!error && *flag)", ["mini_mpi_copy_partition_out(*f_request, partition);"]))),
    }
    if name in partitioned_hooks:
        return partitioned_hooks[name]
    if not name.startswith(("Start", "Wait", "Test", "Request_")):
        return [], []
    for parameter in routine.parameters:
        if parameter.kind == "request":
            requests = f"{parameter.length or 1}, f_{parameter.name}"
            if name.startswith("Start"):
                return guard_if_staged(f"mini_mpi_start_staged_requests({requests});"), []
            return (["struct staged_request **staged = nullptr;",
                     *guard_if_staged(f"staged = mini_mpi_find_staged_requests({requests});")],
                    make_block("if (staged)",
                               [f"mini_mpi_finish_staged_requests(staged, {requests});"]))
    return [], []
