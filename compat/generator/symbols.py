"""Writes what a layer has beside its functions: headers, predefined objects, sentinels and derived types."""
import re
from dataclasses import replace

from domains import write_translators
from family import Family
from kinds import HANDLES
from table import Constant, Function


def write_core_header(functions: list[Function], hooks: str) -> list[str]:
    """A layer exports the names of libmpi_abi, so in its own code they stand for the entries of a table."""
    twins = [replace(f, name=f.fortran_twin) for f in functions if f.has_language]
    names = [*(f"P{function.name}" for function in functions), *(twin.name for twin in twins),
             *dict.fromkeys(re.findall(r"halyard_fortran_\w+", hooks)), "halyard_fortran_handles"]
    return ["#pragma once", '#include "api/hooks.h"', '#include "runtime/object/object.h"', "",
            *(f"{twin.prototype()};" for twin in twins), "", "typedef struct hy_core_symbols {",
            *(f"  __typeof__({name}) *{name}_;" for name in names), "} hy_core_symbols;",
            'extern hy_core_symbols hy_core __attribute__((visibility("hidden")));', "",
            *(f"#define {name} (*hy_core.{name}_)" for name in names), "",
            "#define HY_CORE_NAMES " + ", ".join(f'"{name}"' for name in names)]


def write_values_header(family: Family, constants: list[Constant]) -> list[str]:
    first = {fact.name: fact for fact in reversed(family.facts) if fact.numbers}
    return ["#pragma once", f'#include "compat/families/{family.name}.h"', "",
            f"#define HY_FOREIGN_POINTERS {family.has_pointers_for('comm'):d}",
            *(f"#define HY_FOREIGN_{name} ({fact.numbers[0]})" for name, fact in first.items()),
            *write_translators(family, constants)]


def write_handles(family: Family, constants: list[Constant]) -> list[str]:
    """A program may hold its own copy of an object, which must not be smaller than ours."""
    objects = dict.fromkeys([fact.c for fact in family.facts if fact.is_object] + family.words("object"))
    rows = []
    for kind, fact in family.handles(constants):
        number = fact.numbers[0] if fact.numbers else "HY_UNWRITTEN"
        pointer = f"&{fact.c}" if fact.is_object else "NULL"
        rows.append(f"  {{HY_KIND_{kind.upper()}, {family.has_pointers_for(kind):d}, {number}, {pointer}, "
                    f"{fact.name}}},")
    handles = [fact for _, fact in family.handles(constants)]
    module_constants = {pattern.replace("<name>", fact.name.lower()): fact.numbers[0]
                        for fact in family.facts if fact.numbers and (fact.is_object or fact in handles)
                        for pattern in family.words("handle_constants")}
    lacking = [f"  {{HY_KIND_TYPE, 1, HY_UNWRITTEN, &{name}, NULL}},"
               for name in objects if name not in (fact.c for fact in handles)]
    return [*(f"HY_EXPORT int {name} = 0;" for name in objects),
            *(f"HY_EXPORT const int {name} = {number};" for name, number in module_constants.items()),
            *(f'HY_EXPORT void *const hy_{name} __asm__("{name}") = (void *)HY_FOREIGN_{name};'
              for name in family.words("variable")),
            "", "const hy_predefined_handle hy_predefined_handles[] = {", *rows, *lacking, "  {0}};"]


def write_sentinels(family: Family) -> list[str]:
    sizes: dict[str, int] = {}
    rows = []
    for name, *places in family.topics["sentinel"]:
        for symbol, _, offset in (place.partition("+") for place in places):
            sizes[symbol] = max(sizes.get(symbol, 0), int(offset or 0) + 1)
            rows += [f"  {{HY_SENTINEL_{name}, &{copy}[{offset or 0}]}},"
                     for copy in (symbol, f"own_{symbol}")]
    return [*(f"HY_FOREIGN_BLOCK({symbol}, {size});" for symbol, size in sizes.items()),
            "", "const hy_sentinel_place hy_sentinel_places[] = {", *rows, "  {0}};"]


def write_type_modules(family: Family) -> list[str]:
    """The compiler makes symbols for each derived type, which programs with polymorphic variables import."""
    status = "type, bind(C) :: MPI_Status; integer :: fields({}); end type"
    types = [f"type, bind(C) :: {name}; integer :: MPI_VAL; end type" for name in HANDLES.values()]
    size = next(fact.c for fact in family.facts if fact.name == "MPI_F_STATUS_SIZE")
    return [line for module in family.words("type_modules")
            for line in (f"module {module}", *types, status.format(size), "end module")]
