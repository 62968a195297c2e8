"""Fills the templates of the Fortran modules and of mpif.h."""
import re
import textwrap
from pathlib import Path
from typing import Callable

import fortran_promotion as promotion
import fortran_rules as rules
from kinds import HANDLES
from table import Constant, Function, Parameter

INTEGERS = {
    "int": "integer", "MPI_Aint": "integer(MPI_ADDRESS_KIND)", "MPI_Count": "integer(MPI_COUNT_KIND)",
    "MPI_Offset": "integer(MPI_OFFSET_KIND)", "double": "real(selected_real_kind(15))",
}
FAMILY_TYPES = {
    "logical": "logical", "logical_bytes": "logical", "value": INTEGERS["MPI_Aint"], "int_value": "integer",
    "string": "character(len=*)", "strings": "character(len=*)", "string_lists": "character(len=*)",
}
OWN_CONSTANTS = {
    "MPI_INTEGER_KIND": "SELECTED_INT_KIND(9)", "MPI_ADDRESS_KIND": "SELECTED_INT_KIND(18)",
    "MPI_COUNT_KIND": "SELECTED_INT_KIND(18)", "MPI_OFFSET_KIND": "SELECTED_INT_KIND(18)",
    "MPI_STATUS_SIZE": "8", "MPI_SOURCE": "1", "MPI_TAG": "2", "MPI_ERROR": "3",
}
# fortran/descriptor.c reads these compilers' array descriptors. Others pass addresses. BIND(C) would give one
# form for all, and spare component sections their copy. But after `a = PACK(...)` or `a = RESHAPE(...)`,
# gfortran 12 to 16 then give `a` an undefined stride, which cannot be told from that of a section.
DESCRIPTORS = ["#if defined(__GFORTRAN__) || defined(__INTEL_LLVM_COMPILER) || __flang_major__ >= 19",
               "#ifndef HALYARD_NO_DESCRIPTORS", "#define HALYARD_DESCRIPTORS", "#endif", "#endif"]


def any_buffer(name: str) -> list[str]:
    """Turns off the checks of type, kind and rank, and for CUDA Fortran and OpenACC that of device memory."""
    return [
        "#if defined(__GFORTRAN__)", f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}",
        "#elif defined(__INTEL_COMPILER)", f"!DEC$ ATTRIBUTES NO_ARG_CHECK :: {name}",
        "#elif defined(__NVCOMPILER) || defined(__PGI)", f"!DIR$ IGNORE_TKR (tkrd) {name}",
        "#else", f"!DIR$ IGNORE_TKR {name}", "#endif", f"real, dimension(*) :: {name}",
    ]


def dummy_name(p: Parameter) -> str:
    return "index" if p.name == "indx" else p.name


def type_and_shape(function: Function, p: Parameter, f08: bool, c_ptr: bool) -> tuple[str, str]:
    family, shape = p.kind.family, "(*)" if p.is_array else ""
    if p.kind.handle:
        return f"type({HANDLES[p.kind.handle]})" if f08 else "integer", "" if p.length == "1" else shape
    if family == "status" and (f08 or p.name == "f08_status"):
        return "type(MPI_Status)", shape
    if family == "status":
        return "integer", "(MPI_STATUS_SIZE, *)" if p.is_array else "(MPI_STATUS_SIZE)"
    if rules.is_narrow_address(function, p):
        return "integer", shape
    if family == "pointer":
        return "type(c_ptr)" if f08 or c_ptr else INTEGERS["MPI_Aint"], ""
    shape = {"range": "(3, *)", "strings": "(*)", "string_lists": "(count, *)"}.get(family, shape)
    return FAMILY_TYPES.get(family) or INTEGERS[p.c_type(function.large)], shape


def declare(function: Function, p: Parameter, f08: bool, descriptors: bool, c_ptr: bool) -> list[str]:
    if p.kind.family == "choice" and descriptors:
        lasting = ", asynchronous" if rules.buffer_outlives_call(function) else ""
        intent = ", intent(in)" if p.direction == "in" and function.row != "Get_address" else ""
        return [f"type(*), dimension(..){intent}{lasting} :: {p.name}"]
    if p.kind.family == "choice" or (p.name == "buffer_addr" and not f08):
        return any_buffer(p.name)
    if p.kind.family == "callback":
        return [f"procedure({p.kind.c_type.rstrip(' *')}) :: {p.name}" if f08 else f"external :: {p.name}"]
    # An output has no intent, since it may be a sentinel or stay unwritten.
    spelling, shape = type_and_shape(function, p, f08, c_ptr)
    is_input = p.direction == "in" or function.row == "Abi_set_fortran_booleans"
    return [f"{spelling}{', intent(in)' * is_input} :: {dummy_name(p)}{shape}"]


def procedure(function: Function, name: str, f08: bool, descriptors: bool = False,
              c_ptr: bool = False) -> list[str]:
    given = rules.parameters(function)
    dummies = [dummy_name(p) for p in given] + ["ierror"] * rules.has_ierror(function)
    word = "subroutine" if function.result == "int" else "function"
    heading = textwrap.fill(f"{word} {name}({', '.join(dummies)})", 110, subsequent_indent="    ")
    body = ["use, intrinsic :: iso_c_binding, only: c_ptr"] * c_ptr + ["import"]
    for p in given:
        body += declare(function, p, f08, descriptors, c_ptr)
    if rules.has_ierror(function):
        body.append(f"integer{', optional' * f08}, intent(out) :: ierror")
    if f08 and rules.has_value_callback(function):
        alias = f"!DEC$ ATTRIBUTES ALIAS: '{name.lower()}_intel_' :: {name}"
        body += ["#ifdef __INTEL_COMPILER", alias, "#endif"]
    if word == "function":
        body.append(f"{INTEGERS[function.result]} :: {name}")
    return [*heading.replace("\n", " &\n").split("\n"), *indent(body), f"end {word}"]


def indent(lines: list[str], margin: str = "  ") -> list[str]:
    return [line if line.startswith("#") or not line else margin + line for line in lines]


def either(with_descriptors: list[str], without: list[str]) -> list[str]:
    return ["#ifdef HALYARD_DESCRIPTORS", *with_descriptors, "#else", *without, "#endif"]


def f08_interface(function: Function, name: str) -> list[str]:
    # Forms that differ only in a callback cannot share a generic name.
    by_callback = any(p.kind.family == "callback" for p in function.parameters)
    specific = procedure(function, f"{name}_f08", True)
    if rules.buffers(function):
        specific = either(procedure(function, f"{name}_f08ts", True, True), specific)
    generic = name if by_callback else name.removesuffix("_c")
    return [f"interface {generic}", *indent(specific), "end interface"]


def legacy_interface(function: Function, name: str) -> list[str]:
    specific = procedure(function, name, False)
    if any(p.name == "baseptr" for p in function.parameters):
        specific += procedure(function, f"{name}_cptr", False, c_ptr=True)
        return [f"interface {name}", *indent(specific), "end interface"]
    if rules.buffer_outlives_call(function):
        specific = either(procedure(function, f"{name}_fts", False, True), specific)
    return ["interface", *indent(specific), "end interface"]


def integer_constants(constants: list[Constant]) -> list[tuple[str, str, str]]:
    """Type, name and value. String limits leave out C's terminator."""
    rows = [("INTEGER", name, value) for name, value in OWN_CONSTANTS.items()]
    for c in constants:
        if c.type == "MPI_Offset":
            rows.append(("INTEGER(MPI_OFFSET_KIND)", c.name, c.value))
        elif c.type.startswith("int:") and not c.type.startswith(("int:tool", "int:fortran")):
            rows.append(("INTEGER", c.name, str(int(c.value) - (c.type == "int:string_limit"))))
    return rows


def handle_types() -> list[str]:
    lines = []
    for kind, name in HANDLES.items():
        lines += [f"type, bind(c) :: {name}", "  integer :: MPI_VAL", "end type"]
        for operator, word in (("==", "same"), ("/=", "other")):
            lines += [f"interface operator({operator})", f"  module procedure {word}_{kind}", "end interface",
                      f"private :: {word}_{kind}"]
    return lines


def comparisons() -> list[str]:
    return [line for kind, name in HANDLES.items() for operator, word in (("==", "same"), ("/=", "other"))
            for line in (f"elemental logical function {word}_{kind}(a, b)",
                         f"  type({name}), intent(in) :: a, b",
                         f"  {word}_{kind} = a%MPI_VAL {operator} b%MPI_VAL", "end function")]


def fill(template: Path, **parts: list[str]) -> str:
    parts.update(DESCRIPTORS=DESCRIPTORS, INTEGER_CHECK=promotion.INTEGER_CHECK)
    return re.sub(r"(?m)^( *)!@(\w+)@$", lambda mark: "\n".join(indent(parts[mark[2]], mark[1])),
                  template.read_text())


def parameter_statements(rows: list[tuple[str, str, str]]) -> list[str]:
    return [line for kind, name, value in rows for line in (f"{kind} {name}", f"PARAMETER ({name}={value})")]


def write_modules(templates: Path, constants: list[Constant], functions: list[Function]) -> dict[str, str]:
    """The text of each file, by its path in the build tree."""
    integers = integer_constants(constants)
    handles = [(c.type, c.name, str(int(c.value, 16))) for c in constants if c.type in HANDLES.values()]
    promoted = [(kind, name, promotion.datatype(name) or value) for kind, name, value in handles]
    tables = promotion.tables({name: value for _, name, value in handles})
    callbacks = [(c.type.rstrip(" *"), c.name) for c in constants if "_function" in c.type]
    externals = [f"EXTERNAL {name}" for _, name in callbacks if not name.endswith("_C")]
    named = [(f, prefix + f.name) for prefix in ("", "P") for f in functions]
    legacy = [(f, name) for f, name in named if rules.in_legacy(f)]

    def header(first: list[str], rows: list[tuple[str, str, str]], clock: list[str]) -> str:
        declared = parameter_statements(integers + [("INTEGER", name, value) for _, name, value in rows])
        return fill(templates / "mpif.h.in", CONSTANTS=first + declared, CALLBACKS=externals, CLOCK=clock)

    def interfaces(write: Callable[..., list[str]], wanted: list[tuple[Function, str]]) -> list[str]:
        clock = [line for f, name in wanted if f.result == "double" for line in write(f, name)]
        return [*(line for f, name in wanted if f.result != "double" for line in write(f, name)),
                "#ifndef HALYARD_PROMOTED_CLOCK", *clock, "#endif"]

    return {
        "include/mpif.h": header([], handles, promotion.PLAIN_CLOCK),
        "share/halyard/fortran/mpif.h": header(tables, promoted, promotion.CLOCK),
        "share/halyard/fortran/mpi_base.F90": fill(
            templates / "mpi_base.F90.in", HANDLE_TYPES=handle_types(), COMPARISONS=comparisons(),
            ANY_BUFFER=any_buffer("buf"), PROMOTION=tables, CLOCK=promotion.CLOCK,
            CONSTANTS=[f"{kind}, parameter :: {name} = {value}" for kind, name, value in integers]),
        "share/halyard/fortran/mpi.F90": fill(
            templates / "mpi.F90.in", CALLBACKS=externals,
            HANDLES=[f"integer, parameter :: {name} = {value}" for _, name, value in promoted],
            RENAMES=[f"use halyard_mpi_calls, {name} => {name}_fts" for f, name in legacy
                     if rules.buffer_outlives_call(f)],
            INTERFACES=interfaces(legacy_interface, legacy)),
        "share/halyard/fortran/mpi_f08.F90": fill(
            templates / "mpi_f08.F90.in",
            HANDLES=[f"type({kind}), parameter :: {name} = {kind}({value})"
                     for kind, name, value in promoted],
            CALLBACKS=[f"procedure({kind}) :: {name}" for kind, name in callbacks if kind.count("_") > 2],
            INTERFACES=interfaces(f08_interface, [(f, name) for f, name in named if rules.in_f08(f)])),
    }
