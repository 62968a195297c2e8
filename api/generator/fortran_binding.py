"""Writes the C functions that Fortran programs call."""
from dataclasses import dataclass, field, replace

import fortran_rules as rules
from kinds import HANDLES
from table import Chapter, Function, Parameter

# A binding calls the C function with its own prefix, so a tool that wraps C's names sees each call once.
PREFIXES = ("", "P")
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
        is_int = p.kind.handle or rules.is_narrow_address(function, p)
        c_type = "int" if is_int else FAMILY_TYPES.get(p.kind.family, p.c_type(function.large))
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
    prefix: str = "P"  # of the C function that it calls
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

    def detached_address(self) -> str:
        return "detached == MPI_BUFFER_AUTOMATIC ? &mpi_fortran_buffers_[2] : detached"

    def detached_buffer(self) -> str:
        """Only mpi_f08 has a pointer here. Older programs pass the buffer itself."""
        self.before.append("void *detached = NULL;")
        self.after.append(f"*buffer_addr = {self.detached_address()};" if self.f08 else "(void)buffer_addr;")
        return "&detached"

    def index(self, p: Parameter) -> str:
        self.before.append(f"*{'outcount' if p.is_array else p.name} = MPI_UNDEFINED;")
        self.after.append(f"hy_fortran_indices({p.name}, {'*outcount' if p.is_array else 1});")
        return p.name

    def narrow_address(self, p: Parameter) -> str:
        """An address keeps its low bits, so that the difference of two near ones is right."""
        if p.is_array:
            self.before.append(f"HY_SCOPED(hy_fortran_addresses_free) MPI_Aint *{p.name}_ = "
                               f"hy_fortran_addresses({p.name}, *{p.length});")
            return f"{p.name}_"
        if p.direction == "in":
            return f"*{p.name}"
        self.before.append(f"MPI_Aint {p.name}_ = 0;")
        self.after.append(f"*{p.name} = (int){p.name}_;")
        return f"&{p.name}_"

    def argument(self, p: Parameter) -> str:
        family = p.kind.family
        if p not in rules.parameters(self.function):
            return "0"
        if p.kind.handle:
            return self.handles(p) if p.is_array else self.handle(p)
        if rules.is_narrow_address(self.function, p):
            return self.narrow_address(p)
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

    def callee(self) -> str:
        return self.function.fortran_twin if self.function.has_language else self.prefix + self.function.name

    def adopt_op(self) -> None:
        manner = f"{rules.is_large(self.function):d}, {self.by_reference:d}"
        self.after.append(f"if (err == MPI_SUCCESS) halyard_fortran_adopt_op(op_, {manner});")

    def statements(self) -> list[str]:
        function = self.function
        call = f"{self.callee()}({', '.join(self.argument(p) for p in function.parameters)})"
        if not rules.has_ierror(function):
            return [f"{call};" if function.variadic else f"return {call};"]
        if function.row.startswith("Op_create"):
            self.adopt_op()
        return [*self.before, f"int err = {call};", *self.after, "hy_fortran_return(err, ierror);"]


def forward(function: Function, target: str, changed: dict[str, str], *extra: str) -> str:
    given = rules.parameters(function)
    lengths = [f"{p.name}_length" for p in given if p.kind.family in STRINGS]
    arguments = [*(changed.get(p.name, p.name) for p in given), "ierror", *lengths, *extra]
    return f"{target}({', '.join(arguments)});"


def section_statements(function: Function, target: str) -> list[str]:
    addresses = {p.name: f"hy_descriptor_buffer({p.name}, {p.name}_copied, &sections)"
                 for p in rules.buffers(function)}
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


def define(function: Function, prefix: str, suffixes: list[str], statements: list[str],
           descriptors: bool = False) -> list[str]:
    """A static function, which no tool can replace, and its exported names."""
    symbols = [f"{prefix}{function.name}{suffix}_".lower() for suffix in suffixes]
    heading = "HY_FLATTEN static " if rules.is_frequent(function) else "static "
    return [*c_function(heading + signature(function, f"{symbols[0]}body", descriptors), statements),
            *(f"HY_FORTRAN_ALIAS({alias}, {symbols[0]}body);" for alias in symbols)]


def buffer_needs(function: Function, p: Parameter) -> str:
    address_only = rules.takes_address_only(function)
    lasting = rules.buffer_outlives_call(function) and not rules.copies_temporary(function, p)
    needs = {"HY_NEEDS_LASTING": lasting, "HY_NEEDS_ADDRESS_ONLY": address_only,
             "HY_NEEDS_NO_GAPS": not address_only and not rules.takes_sections(function)}
    return " | ".join(name for name, wanted in needs.items() if wanted) or "0"


def detour_statements(function: Function, suffixes: list[str]) -> list[str]:
    """`call` is the form that takes addresses."""
    buffers, name = rules.buffers(function), function.name.lower()
    tool = "".join(f"{name}{suffix}_ != {name}_f08ts_body ? {name}{suffix}_ : " for suffix in suffixes)
    variables = [f"const void *tool = {tool}NULL;", "const char *fault = NULL;"]
    faults = [(p, f"hy_descriptor_fault({p.name}, {buffer_needs(function, p)}, tool)") for p in buffers]
    faults += [(p, f"hy_descriptor_type_fault({p.name}, *{count.name}, *{datatype.name})")
               for p, count, datatype in rules.typed_buffers(function)]
    cases = [(f"(fault = {fault}) != NULL", refusal(function, p)) for p, fault in faults]
    if rules.takes_sections(function) and not rules.takes_address_only(function):
        for p in buffers:
            test = f"hy_descriptor_is_temporary({p.name}, tool)"
            variables.append(f"bool {p.name}_copied = {test if rules.copies_temporary(function, p) else 0};")
        cases.append((" || ".join(f"{p.name}_copied || hy_descriptor_has_gaps({p.name})" for p in buffers),
                      section_statements(function, "call")))
    return [*variables, *branches(cases, pass_addresses(function, "call"))]


def pass_addresses(function: Function, target: str) -> list[str]:
    return [forward(function, target, {p.name: f"{p.name}->address" for p in rules.buffers(function)})]


def write_descriptor_form(function: Function) -> list[str]:
    """It hands addresses to the form that takes them. All but the usual descriptors take a detour."""
    name, lasting = function.name.lower(), rules.buffer_outlives_call(function)
    suffixes = ["_f08ts"] + ["_fts"] * (rules.in_legacy(function) and lasting)
    plain = [f"hy_descriptor_is_plain({p.name}, {lasting:d})" for p in rules.buffers(function)]
    plain += [f"!hy_descriptor_is_wider({p.name}, *{datatype.name})"
              for p, _, datatype in rules.typed_buffers(function)]
    has_detour = lasting or not rules.takes_address_only(function)
    heading = (f"HY_NOINLINE static {signature(function, f'{name}_detour', True)[:-1]}, "
               f"__typeof__({name}_f08_body) *call)")
    lines = ["", heading + ";"] * has_detour
    for prefix in PREFIXES:
        target = f"{prefix.lower()}{name}_f08_body"
        body = pass_addresses(function, target)
        if has_detour:
            body = branches([(" && ".join(plain), body)], [forward(function, f"{name}_detour", {}, target)])
        lines += define(function, prefix, suffixes, body, True)
    return lines + c_function(heading, detour_statements(function, suffixes)) * has_detour


def write_address_forms(function: Function, prefix: str) -> list[str]:
    """The specific names are those of MPI-5.0 19.1.5."""
    legacy, f08 = (Binding(function, is_f08, prefix=prefix).statements() for is_f08 in (False, True))
    legacy_names = [""] * rules.in_legacy(function)
    legacy_names += ["_cptr" for p in function.parameters if p.name == "baseptr" and legacy_names]
    f08_names = ["_f08"] * rules.in_f08(function)
    apart, lines = [(f08_names, f08), (legacy_names, legacy)], []
    for names, statements in [(f08_names + legacy_names, f08)] if legacy == f08 else apart:
        lines += define(function, prefix, names, statements) if names else []
    if rules.has_value_callback(function):
        lines += define(function, prefix, ["_f08_intel"], Binding(function, True, True, prefix).statements())
    return lines


def write_function(function: Function) -> list[str]:
    lines = ["", replace(function, name=function.fortran_twin).prototype() + ";"] * function.has_language
    lines += [line for prefix in PREFIXES for line in write_address_forms(function, prefix)]
    if rules.buffers(function) and rules.in_f08(function):
        lines += write_descriptor_form(function)
    return lines


def write_bindings(chapter: Chapter) -> str:
    lines = [f"/* Generated from api/table/{chapter.name}.rows. */", '#include "api/fortran/callback.h"']
    for function in chapter.functions:
        if function.enabled and (rules.in_legacy(function) or rules.in_f08(function)):
            lines += write_function(function)
    return "\n".join(lines) + "\n"
