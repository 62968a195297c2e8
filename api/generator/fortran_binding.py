"""Writes the C functions that Fortran programs call."""
from dataclasses import dataclass, field, replace

import fortran_rules as rules
from kinds import HANDLES
from table import Chapter, Function, Parameter

STRINGS = ("string", "strings", "string_lists")
FAMILY_TYPES = {
    "choice": "void", "logical_bytes": "void", "value": "MPI_Aint", "int_value": "int",
    "callback": "hy_function", **dict.fromkeys(STRINGS, "char"),
}
# Names and error strings keep their leading blanks.
UNTRIMMED = {"comm_name", "type_name", "win_name", "string"}


def signature(function: Function, symbol: str, descriptors: bool = False) -> str:
    listed = []
    for p in rules.parameters(function):
        c_type = "int" if p.kind.handle else FAMILY_TYPES.get(p.kind.family, p.c_type(function.large))
        c_type = "const hy_descriptor" if descriptors and p.kind.family == "choice" else c_type
        listed.append(f"{c_type} *{p.name}".replace("* *", "**"))
    listed += ["int *ierror"] * rules.has_ierror(function)
    listed += [f"int {p.name}_length" for p in rules.parameters(function) if p.kind.family in STRINGS]
    result = "void" if function.result == "int" else function.result
    return f"{result} {symbol}({', '.join(listed) or 'void'})"


@dataclass
class Binding:
    function: Function
    f08: bool
    by_reference: bool = False  # see fortran_rules.has_value_callback
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    def has(self, name: str) -> bool:
        return any(p.name == name for p in self.function.parameters)

    def found(self) -> str:
        return "err == MPI_SUCCESS" + " && *flag" * self.has("flag")

    def at_root(self, count: str) -> str:
        """The arguments of a spawn mean nothing on other ranks, and may not be read there."""
        return f"halyard_fortran_is_root(hy_fortran_handle(*comm), *root) ? {count} : 0"

    def handle_count(self, p: Parameter) -> str:
        if p.name in ("sendtypes", "recvtypes"):
            neighbors, sending = "Neighbor" in self.function.row, p.name == "sendtypes"
            peers = f"halyard_fortran_peers(hy_fortran_handle(*comm), {neighbors:d}, {sending:d})"
            return f"hy_fortran_buffer(sendbuf) == MPI_IN_PLACE ? 0 : {peers}" if sending else peers
        if not p.length:
            raise SystemExit(f"{self.function.name}: Fortran needs the length of {p.name}")
        length = p.length if p.length.isdigit() else f"*{p.length}"
        return self.at_root(length) if self.has("root") else length

    def handles(self, p: Parameter) -> str:
        self.before.append(f"HY_SCOPED(hy_fortran_handles_free) hy_fortran_handles {p.name}_;")
        if p.direction != "in":
            self.after.append(f"hy_fortran_handles_write(&{p.name}_, {p.name}, {p.direction == 'inout':d});")
        given = "NULL" if p.direction == "out" else p.name
        return f"hy_fortran_handles_read(&{p.name}_, {given}, {self.handle_count(p)})"

    def handle(self, p: Parameter) -> str:
        if p.direction == "in":
            return f"hy_fortran_handle(*{p.name})"
        c_type, store = HANDLES[p.kind.handle], f"*{p.name} = hy_fortran_number({p.name}_);"
        if p.direction == "out":
            self.before.append(f"{c_type} {p.name}_ = {c_type.upper()}_NULL;")
            self.after.append(store)
        else:
            self.before.append(f"{c_type} {p.name}_was = hy_fortran_handle(*{p.name});")
            self.before.append(f"{c_type} {p.name}_ = {p.name}_was;")
            self.after.append(f"if ({p.name}_ != {p.name}_was) {store}")
        return f"&{p.name}_"

    def string_in(self, p: Parameter) -> str:
        family, arguments = p.kind.family, f"{p.name}, {p.name}_length"
        if family == "string":
            arguments += f", {p.name not in UNTRIMMED:d}"
        else:
            arguments += ", " + self.at_root("hy_max(*count, 0)" if self.has("count") else "-1")
        c_type = "char *" if family == "string" else p.kind.c_type
        self.before.append(
            f"HY_SCOPED(hy_fortran_{family}_free) {c_type}{p.name}_ = hy_fortran_{family}({arguments});")
        return f"{p.name}_"

    def string_out(self, p: Parameter) -> str:
        """Without a fixed size, the parameter before it says how many characters are wanted."""
        size, written = p.length or "MPI_MAX_INFO_VAL + 1", self.found()
        limit = size
        if not p.length:
            wanted = self.function.parameters[self.function.parameters.index(p) - 1].name
            limit = f"*{wanted}"
            written += f" && {limit} > 0"
        self.before.append(f'char {p.name}_[{size}] = "";')
        self.after.insert(0, f"if ({written}) hy_fortran_pad({p.name}, {p.name}_length, {p.name}_, {limit});")
        return f"{p.name}_"

    def capacity(self, p: Parameter) -> str:
        """C counts the terminator, and Fortran does not."""
        self.before.append(f"int {p.name}_ = *{p.name} < 0 ? *{p.name} : MPI_MAX_INFO_VAL + 1;")
        self.after.append(f"if ({self.found()}) *{p.name} = {p.name}_ - 1;")
        return f"&{p.name}_"

    def uses_closure(self) -> bool:
        return self.has("extra_state") and not self.function.has_language

    def callback(self, p: Parameter) -> str:
        if not self.uses_closure():
            return f"({p.kind.c_type})hy_fortran_callback({p.name})"
        suffix = "_c" if p.kind.c_type.endswith("_c *") else ""
        return f"hy_fortran_callback({p.name}) != NULL ? hy_fortran_{p.name}{suffix} : NULL"

    def closure(self) -> str:
        functions = ", ".join(p.name for p in self.function.parameters if p.kind.family == "callback")
        arguments = f"{functions}, extra_state, {self.by_reference:d}"
        self.before.append(f"void *closure = hy_fortran_closure({arguments});")
        self.after.append("if (err != MPI_SUCCESS) free(closure);")
        return "closure"

    def detached_buffer(self) -> str:
        """Only mpi_f08 has a pointer here. Older programs pass the buffer itself."""
        self.before.append("void *detached = NULL;")
        store = "*buffer_addr = detached == MPI_BUFFER_AUTOMATIC ? &mpi_fortran_buffers_[2] : detached;"
        self.after.append(store if self.f08 else "(void)buffer_addr;")
        return "&detached"

    def index(self, p: Parameter) -> str:
        self.before.append(f"*{'outcount' if p.is_array else p.name} = MPI_UNDEFINED;")
        self.after.append(f"hy_fortran_indices({p.name}, {'*outcount' if p.is_array else 1});")
        return p.name

    def argument(self, p: Parameter) -> str:
        family = p.kind.family
        if p not in rules.parameters(self.function):
            return "0"
        if p.kind.handle:
            return self.handles(p) if p.is_array else self.handle(p)
        if family in STRINGS:
            return self.string_in(p) if p.direction == "in" else self.string_out(p)
        if p.name in ("buflen", "pset_len"):
            return self.capacity(p)
        if p.name == "buffer_addr":
            return self.detached_buffer()
        if p.name == "extra_state" and self.uses_closure():
            return self.closure()
        if family == "callback":
            return self.callback(p)
        if family == "index":
            return self.index(p)
        by_reference = p.is_array or p.direction != "in"
        return {
            "choice": "hy_fortran_buffer({})",
            "status": "hy_fortran_status({})",
            "weights": "hy_fortran_array({})",
            "errcodes": "hy_fortran_array({})",
            "range": "(int (*)[3]){}",
            "value": "{}" if by_reference else "(void *)*{}",
            "int_value": "{}" if by_reference else "(void *)(intptr_t)*{}",
        }.get(family, "{}" if by_reference else "*{}").format(p.name)

    def statements(self) -> list[str]:
        function = self.function
        name = function.fortran_twin if function.has_language else f"P{function.name}"
        call = f"{name}({', '.join(self.argument(p) for p in function.parameters)})"
        if not rules.has_ierror(function):
            return [f"{call};" if function.variadic else f"return {call};"]
        if function.row.startswith("Op_create"):
            manner = f"{rules.is_large(function):d}, {self.by_reference:d}"
            self.after.append(f"if (err == MPI_SUCCESS) halyard_fortran_adopt_op(op_, {manner});")
        return [*self.before, f"int err = {call};", *self.after, "hy_fortran_return(err, ierror);"]


def forward(function: Function, target: str, changed: dict[str, str]) -> str:
    given = rules.parameters(function)
    lengths = [f"{p.name}_length" for p in given if p.kind.family in STRINGS]
    return f"{target}({', '.join([*(changed.get(p.name, p.name) for p in given), 'ierror', *lengths])});"


def section_statements(function: Function, target: str) -> list[str]:
    addresses = {p.name: f"hy_descriptor_buffer({p.name}, &sections)" for p in rules.buffers(function)}
    return ["hy_sections sections;", "halyard_fortran_open_sections(&sections);",
            forward(function, target, addresses), "halyard_fortran_close_sections(&sections);"]


def refusal(function: Function, buffer: Parameter) -> list[str]:
    scope = next((f"hy_fortran_handle(*{p.name})" for p in function.parameters
                  if p.kind.handle in ("comm", "win", "file", "session") and p.direction == "in"), "NULL")
    error = f'halyard_fortran_refuse_buffer("{buffer.name}", fault, {scope}, "{function.name}")'
    nothing_started = ["*request = hy_fortran_number(MPI_REQUEST_NULL);"] * rules.made_request(function)
    return [*nothing_started, f"hy_fortran_return({error}, ierror);"]


def branches(cases: list[tuple[str, list[str]]], otherwise: list[str]) -> list[str]:
    """Statements for the first condition that holds."""
    headings = [f"{'} else ' * (i > 0)}if ({condition}) {{" for i, (condition, _) in enumerate(cases)]
    blocks = zip([*headings, "} else {"], [*(body for _, body in cases), otherwise])
    return [line for heading, body in blocks for line in (heading, *(f"  {text}" for text in body))] + ["}"]


def c_function(heading: str, statements: list[str]) -> list[str]:
    return ["", heading + " {", *(f"  {line}" for line in statements), "}"]


def define(function: Function, suffixes: list[str], statements: list[str],
           descriptors: bool = False) -> list[str]:
    symbols = [f"{prefix}{function.name.lower()}{suffix}_" for suffix in suffixes for prefix in ("p", "")]
    heading = "HY_EXPORT HY_FLATTEN " if rules.is_frequent(function) else "HY_EXPORT "
    return [*c_function(heading + signature(function, symbols[0], descriptors), statements),
            *(f"HY_FORTRAN_ALIAS({alias}, {symbols[0]});" for alias in symbols[1:])]


def buffer_needs(function: Function) -> str:
    address_only = rules.takes_address_only(function)
    needs = {"HY_NEEDS_LASTING": rules.buffer_outlives_call(function), "HY_NEEDS_ADDRESS_ONLY": address_only,
             "HY_NEEDS_NO_GAPS": not address_only and not rules.takes_sections(function)}
    return " | ".join(name for name, wanted in needs.items() if wanted) or "0"


def detour_statements(function: Function, symbols: list[str], target: str, direct: list[str]) -> list[str]:
    buffers = rules.buffers(function)
    faults = [(p, f"hy_descriptor_fault({p.name}, {buffer_needs(function)}, tool)") for p in buffers]
    faults += [(p, f"hy_descriptor_type_fault({p.name}, *{count.name}, *{datatype.name})")
               for p, count, datatype in rules.typed_buffers(function)]
    cases = [(f"(fault = {fault}) != NULL", refusal(function, p)) for p, fault in faults]
    if rules.takes_sections(function) and not rules.takes_address_only(function):
        cases.append((" || ".join(f"hy_descriptor_has_gaps({p.name})" for p in buffers),
                      section_statements(function, target)))
    tool = "".join(f"{name} != p{symbols[0]} ? {name} : " for name in symbols)
    return [f"const void *tool = {tool}NULL;", "const char *fault = NULL;", *branches(cases, direct)]


def write_descriptor_form(function: Function) -> list[str]:
    """It hands addresses to the form that takes them. All but the usual descriptors take a detour."""
    target, detour = f"p{function.name.lower()}_f08_", f"{function.name.lower()}_detour"
    buffers, lasting = rules.buffers(function), rules.buffer_outlives_call(function)
    names = ["_f08ts"] + ["_fts"] * (rules.in_legacy(function) and lasting)
    direct = [forward(function, target, {p.name: f"{p.name}->address" for p in buffers})]
    if rules.takes_address_only(function) and not lasting:
        return define(function, names, direct, True)
    plain = [f"hy_descriptor_is_plain({p.name}, {lasting:d})" for p in buffers]
    plain += [f"!hy_descriptor_is_wider({p.name}, *{datatype.name})"
              for p, _, datatype in rules.typed_buffers(function)]
    heading = "HY_NOINLINE static " + signature(function, detour, True)
    symbols = [f"{function.name.lower()}{name}_" for name in names]
    body = branches([(" && ".join(plain), direct)], [forward(function, detour, {})])
    return ["", heading + ";", *define(function, names, body, True),
            *c_function(heading, detour_statements(function, symbols, target, direct))]


def write_function(function: Function) -> list[str]:
    """The specific names are those of MPI-5.0 19.1.5."""
    lines = []
    if function.has_language:
        lines += ["", replace(function, name=function.fortran_twin).prototype() + ";"]
    legacy, f08 = Binding(function, False).statements(), Binding(function, True).statements()
    legacy_names = [""] * rules.in_legacy(function)
    legacy_names += ["_cptr" for p in function.parameters if p.name == "baseptr" and legacy_names]
    f08_names = ["_f08"] * rules.in_f08(function)
    apart = [(f08_names, f08), (legacy_names, legacy)]
    for names, statements in [(f08_names + legacy_names, f08)] if legacy == f08 else apart:
        lines += define(function, names, statements) if names else []
    if rules.has_value_callback(function):
        lines += define(function, ["_f08_intel"], Binding(function, True, by_reference=True).statements())
    if rules.buffers(function) and f08_names:
        lines += write_descriptor_form(function)
    return lines


def write_bindings(chapter: Chapter) -> str:
    lines = [f"/* Generated from api/table/{chapter.name}.rows. */", '#include "api/fortran/callback.h"']
    for function in chapter.functions:
        if function.enabled and (rules.in_legacy(function) or rules.in_f08(function)):
            lines += write_function(function)
    return "\n".join(lines) + "\n"
