"""Writes a layer's Fortran procedures. They call the layer's C functions, as the families' own do."""
from dataclasses import dataclass, field, replace

import fortran_rules as rules
from c_layer import Translation, as_foreign, differs_in_fortran, type_count
from family import Family
from fortran_binding import Binding, branches, c_function, pass_addresses, section_statements, signature
from table import Constant, Function, Parameter

NATIVE_COMM = "hy_integer_in(HY_KIND_COMM, *comm)"


@dataclass
class ForeignBinding(Binding):
    """Strings, indices and values are as in Halyard's bindings. Handles and sentinels are the family's."""
    family: Family = field(default_factory=lambda: Family(""))

    def at_root(self, count: str) -> str:
        return f"halyard_fortran_is_root({NATIVE_COMM}, (int)hy_rank_in(*root)) ? {count} : 0"

    def handle_count(self, p: Parameter) -> str:
        if p.name in ("sendtypes", "recvtypes"):
            in_place = "hy_sentinel_at(sendbuf) == HY_SENTINEL_IN_PLACE"
            return type_count(self.function, p, NATIVE_COMM, in_place)
        return super().handle_count(p)

    def translate_handle(self, p: Parameter) -> str:
        name, by_reference = p.name, p.is_array or p.direction != "in"
        if not self.family.has_pointers_for(p.kind.handle):
            return name if by_reference else f"*{name}"
        to_c = f"hy_pointer_out(hy_integer_in(HY_KIND_{p.kind.handle.upper()}, {{}}))"
        if not by_reference:
            return to_c.format(f"*{name}")
        start = "(void *)HY_UNWRITTEN" if p.direction == "out" else to_c.format(f"{name}[i]")
        each = f"for (int64_t i = 0; i < {name}_count; i++)"
        self.before += [f"HY_SCRATCH(void *, {name}_, {name}, {self.handle_count(p) if p.is_array else 1});",
                        f"{each} {name}_[i] = {start};"]
        if p.direction != "in":
            to_fortran = f"hy_integer_out(hy_pointer_in(HY_KIND_{p.kind.handle.upper()}, {name}_[i]))"
            changed = f"{name}_[i] != {start}" if p.direction == "out" else f"{name}[i] != {to_fortran}"
            self.after.append(f"{each} if ({changed}) {name}[i] = {to_fortran};")
        return f"{name}_"

    def detached_address(self) -> str:
        return "hy_foreign_detached(detached)"

    def argument(self, p: Parameter) -> str:
        family = p.kind.family
        if p not in rules.parameters(self.function):
            return "0"
        if p.kind.handle:
            return self.translate_handle(p)
        if family in ("choice", "status", "weights", "errcodes"):
            return f"hy_foreign_address({p.name})"
        if family == "callback":
            return f"hy_fortran_callback({p.name})"
        if family in ("strings", "string_lists"):
            self.before.append(f"{p.name} = hy_foreign_arguments({p.name});")
        if p.name == "extra_state" and self.uses_closure():  # Both families pass the variable itself.
            return p.name
        return super().argument(p)

    def callee(self) -> str:
        return callee(self.function)

    def adopt_op(self) -> None:
        """The callee has given the op a thunk that calls Fortran."""


def callee(function: Function) -> str:
    return f"hy_call_{function.name}"


def write_callee(family: Family, function: Function) -> list[str]:
    """A C function cannot be told that its callbacks or attributes are Fortran's, so those get their own."""
    prototype = replace(as_foreign(family, function), name=callee(function)).prototype()
    if differs_in_fortran(function):
        return c_function(f"static {prototype}", Translation(family, function, "fortran").statements())
    prefix = family.words("fortran_calls")[0].removesuffix("MPI")
    return ["", f'HY_EXPORT {prototype} __asm__("{prefix}{function.name}");']


def spellings(name: str) -> list[str]:
    """Those of all compilers, for the name and its profiling name."""
    return [symbol for stem in (name, f"P{name}")
            for symbol in (stem.upper(), *(stem.lower() + "_" * n for n in range(3)))]


def legacy_names(name: str, function: Function) -> list[str]:
    with_pointer = any(p.name == "baseptr" for p in function.parameters)
    return spellings(name) + spellings(f"{name}_cptr") * with_pointer


def predefined_aliases(constants: list[Constant]) -> dict[str, str]:
    """For MPI_F_SYNC_REG, and for the predefined callbacks, which api/fortran/callback.c defines."""
    aliases = dict.fromkeys(spellings("MPI_F_sync_reg"), "hy_fortran_nothing")
    for name in (constant.name for constant in constants if "_function" in constant.type):
        target = f"{name.lower()}_"
        names = [*spellings(name), f"__mpi_f08_callbacks_MOD_{name.lower()}"]
        aliases.update({symbol: target for symbol in names if symbol != target})
    return aliases


def f08_names(family: Family, name: str, function: Function) -> list[str]:
    start, rest = name.lower().removesuffix("_c").split("_", 1)
    large = rules.is_large(function)
    parts = {"<mpi>": start, "<name>": rest, "<_c>": "_c" * large, "<_large>": "_large" * large,
             "<ts>": "ts" * bool(rules.buffers(function))}
    names = family.words("f08")
    for part, text in parts.items():
        names = [pattern.replace(part, text) for pattern in names]
    return list(dict.fromkeys(names))


def descriptor_statements(function: Function, target: str) -> list[str]:
    buffers = rules.buffers(function)
    direct = pass_addresses(function, target)
    if rules.takes_address_only(function):
        return direct
    refusal = f'hy_fortran_return(hy_refuse_gaps("{buffers[0].name}", "{function.name}"), ierror);'
    with_gaps = [refusal]
    if rules.takes_sections(function):
        with_gaps = [*(f"bool {p.name}_copied = false;" for p in buffers),
                     *section_statements(function, target)]
    return branches([(" || ".join(f"hy_foreign_has_gaps({p.name})" for p in buffers), with_gaps)], direct)


def write_procedures(family: Family, function: Function,
                     names: list[str]) -> tuple[list[str], dict[str, str]]:
    """The C text for a function with these `names`, and the definition behind each symbol."""
    foreign = replace(as_foreign(family, function), parameters=tuple(
        old if old.kind.handle else new
        for old, new in zip(function.parameters, as_foreign(family, function).parameters)))
    lines, symbols = write_callee(family, function), {}

    def define(suffix: str, statements: list[str], descriptors: bool = False) -> str:
        symbol = f"hy_fortran_{function.name}{suffix}"
        lines.extend(c_function("HY_EXPORT " + signature(foreign, symbol, descriptors), statements))
        return symbol

    legacy, f08 = (ForeignBinding(foreign, is_f08, family=family).statements() for is_f08 in (False, True))
    target = define("", f08)
    if rules.in_legacy(function):
        legacy_target = target if legacy == f08 else define("_legacy", legacy)
        symbols.update({symbol: legacy_target for name in names for symbol in legacy_names(name, function)})
    if rules.buffers(function) and "<ts>" in family.words("f08")[0]:
        target = define("_descriptors", descriptor_statements(foreign, target), True)
    symbols.update({symbol: target for name in names for symbol in f08_names(family, name, function)})
    return lines, symbols
