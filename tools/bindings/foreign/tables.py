"""Writes the C form of a table of values: conversion functions, and the exported symbols."""

from .. import kinds
from ..arguments import make_block
from ..entry import BANNER
from ..predefined import KIND_BY_TYPE
from .values import BIT_DOMAINS, Abi, Value, get_export_mapping, is_in_domain

# translation.h defines import_error, import_keyval and their inverses, which add dynamic values.
FUNCTION_STEMS = {"error": "error_class", "keyval": "predefined_keyval"}

# Open MPI's sizes. A copy relocation makes the dynamic linker compare them with the program's.
OBJECT_BYTES = {"comm": 512, "datatype": 512, "errhandler": 1024, "file": 1536, "group": 256,
                "info": 256, "message": 256, "op": 2048, "request": 256, "session": 512, "win": 512}

COPY_PARAMETERS = "foreign_comm, int, void *, void *value, void *copy, int *flag"


def is_function(value: Value) -> bool:
    return bool(value.symbol) and kinds.is_callback(value.c_type)


def write_conversion(name: str, mapping: dict[int, int], domain: str) -> list[str]:
    changed = {source: target for source, target in sorted(mapping.items()) if source != target}
    c_type = "int64_t" if domain == "displacement" else "int"
    if not changed:
        body = ["return value;"]
    elif domain in BIT_DOMAINS:
        terms = "".join(f" | (value & {source} ? {target} : 0)"
                        for source, target in changed.items())
        body = [f"return value ? (value & ~{sum(changed)}){terms} : 0;"]
    else:
        body = [*make_block("switch (value)", [f"case {source}: return {target};"
                                               for source, target in changed.items()]),
                "return value;"]
        if max(changed) < 0:
            body.insert(0, "if (__builtin_expect(value >= 0, 1)) return value;")
    return [*make_block(f"static inline {c_type} {name}({c_type} value)", body), ""]


def write_domain_conversions(abi: Abi, domain: str) -> list[str]:
    exports = get_export_mapping(abi, domain)
    imports = {target: source for source, target in exports.items()}
    for value in abi.values.values():
        if not is_in_domain(value.substitute, domain):
            continue
        if value.name in abi.standard:
            exports[abi.standard[value.name].value] = value.number
        else:
            imports[value.number] = abi.standard[value.substitute].value
    stem = FUNCTION_STEMS.get(domain, domain)
    return [*write_conversion(f"import_{stem}", imports, domain),
            *write_conversion(f"export_{stem}", exports, domain)]


def list_objects(abi: Abi) -> dict[str, int]:
    """Returns the size in bytes of each object whose address is a handle."""
    return {value.symbol: OBJECT_BYTES[KIND_BY_TYPE[value.c_type]]
            for value in abi.list_handles() if value.symbol}


def write_values_header(abi: Abi) -> str:
    lines = [BANNER, "#pragma once", "", "#include <stdint.h>", "",
             *(f'extern char {symbol}[{size}] __attribute__((visibility("default")));'
               for symbol, size in list_objects(abi).items()), ""]
    for value in abi.values.values():
        is_address = value.symbol and value.c_type in KIND_BY_TYPE
        number = f"(intptr_t){value.symbol}" if is_address else value.number
        lines.append(f"#define FOREIGN_{value.name} ({number})")
    own_classes = [f"X({value.name})" for value in abi.values.values()
                   if "_ERR_" in value.name and value.name not in abi.standard]
    lines += ["", f"#define FOREIGN_ONLY_ERROR_CLASSES(X) {' '.join(own_classes)}", ""]
    for domain in kinds.DOMAINS:
        lines += write_domain_conversions(abi, domain)
    return "\n".join(lines)


def write_attribute_callback(symbol: str) -> list[str]:
    if "DELETE" in symbol:
        head, body = f"PUBLIC int {symbol}(foreign_comm, int, void *, void *)", []
    else:
        head = f"PUBLIC int {symbol}({COPY_PARAMETERS})"
        body = (["*(void **)copy = value;", "*flag = true;"] if "DUP" in symbol.upper()
                else ["(void)value, (void)copy;", "*flag = false;"])
    return [f"{head};", *make_block(head, [*body, "return MPI_SUCCESS;"])]


def write_symbols_source(abi: Abi) -> str:
    lines = [BANNER, '#include "libmini_mpi/abi/translation.h"', "",
             *(f"alignas(16) char {symbol}[{size}];" for symbol, size in list_objects(abi).items())]
    for symbol in dict.fromkeys(value.symbol for value in abi.values.values()
                                if is_function(value)):
        lines += write_attribute_callback(symbol)
    for value in abi.values.values():
        if value.symbol == value.name:
            lines += [f"#undef {value.name}",
                      f"PUBLIC {value.c_type} const {value.name} = ({value.c_type}){value.number};"]
    lines += ["", "const struct predefined_handle predefined_handles[] = {"]
    for value in abi.list_handles():
        standard = abi.standard.get(value.substitute or value.name)
        lines.append(f'    {{"{value.name}", FOREIGN_{value.name}, {value.number}, '
                     f"OBJECT_{KIND_BY_TYPE[value.c_type].upper()}, "
                     f"{standard.value if standard else 0}, {int(bool(value.substitute))}}},")
    return "\n".join([*lines, "    {},", "};", ""])
