"""Writes the C entry points: convert, check, make one call, convert back, raise."""
import re
from dataclasses import dataclass, field, replace

from kinds import HANDLES
from table import Chapter, Function, Parameter

# An error goes to the first of these that the call has.
SCOPES = {
    "win": "(hy_scope *){0}",
    "file": "hy_file_scope({0})",
    "comm": "(hy_scope *){0}",
    "session": "(hy_scope *){0}",
    "request": "{0} != NULL ? {0}->scope : NULL",
    "group": "{0} != NULL ? (hy_scope *){0}->session : NULL",
}

# The field of hy_coll_side that a collective's parameter fills, by the end of its name.
SIDE_FIELDS = {
    "buf": "address", "buffer": "address", "count": "count", "counts": "counts", "displs": "displacements",
    "type": "datatype", "types": "datatypes",
}

CALLER = "__builtin_return_address(0)"
CHECKING = "if (HY_UNLIKELY(hy_settings.check != 0))"


@dataclass
class Body:
    """The parts of one entry point. A converted parameter is a variable with an underscore after its name."""
    function: Function
    variables: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for --check and --profile, which enable the lock
    arguments: dict[str, str] = field(default_factory=dict)

    def require(self, p: Parameter, condition: str = "") -> None:
        self.checks.append(f'hy_check_pointer("{p.name}", {condition}{p.name} != NULL)')

    def check_value(self, p: Parameter, value: str) -> None:
        if p.kind.check:
            comm = next((q.name for q in self.function.parameters if q.kind.handle == "comm"), "")
            self.checks.append(p.kind.check.format(name=p.name, value=value, comm=f"{comm}_"))

    def add_handle(self, p: Parameter) -> None:
        handle, variable = p.kind.handle, f"{p.name}_"
        kind, null = f"HY_KIND_{handle.upper()}", f"{HANDLES[handle].upper()}_NULL"
        given, value = p.name, "NULL"
        if p.direction != "in":
            self.require(p)
            given = f"*{p.name}"
            self.after.append(f"*{p.name} = hy_handle_of({variable}, {null});")
        if p.direction == "out" and handle in ("request", "type", "comm", "win"):
            self.notes.append(f"hy_leaks_note({variable});")
        if p.direction == "out" and handle == "comm":
            self.after.append(f'hy_comm_note_origin({variable}, "{self.function.name}", {CALLER});')
        if p.direction != "out":
            value = f"hy_object_from_handle({given}, {kind})"
            value = value if p.direction == "in" else f"{p.name} != NULL ? {value} : NULL"
            error_class = "MPI_ERR_REQUEST" if handle == "message" else f"MPI_ERR_{handle.upper()}"
            check = f'hy_check_object("{p.name}", {given}, {variable}, {kind}, {error_class})'
            self.checks.append(f"{given} == {null} ? MPI_SUCCESS : {check}" if p.nullable else check)
            self.check_value(p, variable)
        self.variables.append(f"hy_{handle} *{variable} = {value};")
        self.arguments[p.name] = variable if p.direction == "in" else f"&{variable}"

    def add_narrow_output(self, p: Parameter) -> None:
        self.require(p)
        self.before.append(f"int64_t {p.name}_ = {f'*{p.name}' if p.direction == 'inout' else '0'};")
        self.after.append(f"if (err == MPI_SUCCESS) *{p.name} = hy_narrow({p.name}_);")
        self.arguments[p.name] = f"&{p.name}_"

    def add_array(self, p: Parameter) -> None:
        if p.length and not p.raw and p.kind.family != "status":
            self.require(p, f"{p.length} <= 0 || ")
        narrow = p.c_type(self.function.large) == "int"
        varies = p.kind.c_type == "int" and p.kind.large_type
        if varies or ("collective" in self.function.flags and p.name.endswith("displs")):
            self.arguments[p.name] = f"(hy_counts){{{p.name}, {'false' if narrow else 'true'}}}"

    def add_data(self, p: Parameter) -> None:
        count, datatype = self.function.triple(p)
        # Programs pass MPI_DATATYPE_NULL with a count of 0, and other libraries accept it.
        self.variables.insert(0, f"if ({datatype.name} == MPI_DATATYPE_NULL && {count.name} == 0) "
                                 f"{datatype.name} = MPI_BYTE;")
        self.variables.append(f"hy_buffer {p.name}_;")
        self.notes.append(f"hy_thread.bytes += {p.name}_.bytes;")
        self.checks.append(f'hy_check_committed("{datatype.name}", {datatype.name}_)')
        self.checks.append(
            f'hy_check_buffer("{p.name}", {p.name}, {count.name}, {datatype.name}_, &{p.name}_)')
        if any(q.name == "comm" for q in self.function.parameters):
            self.before.append(f"{p.name}_.ordered = comm_->gpu_synchronized;")
        self.check_message(p)
        self.arguments[p.name] = f"&{p.name}_"
        del self.arguments[count.name], self.arguments[datatype.name]

    def check_message(self, p: Parameter) -> None:
        """The hooks of --check and --trace for a point-to-point buffer."""
        names = {q.name for q in self.function.parameters}
        receiving = p.direction == "out"
        peer = next((name for name in ("dest", "source") if name in names), "0")
        if not receiving and "dest" in names:
            tag = "tag" if "tag" in names else "sendtag"
            starts = not self.function.row.endswith(("_init", "_enqueue"))
            arguments = f"&{p.name}_, dest, {tag}, comm_, {str(starts).lower()}"
            self.before.append(f"if (HY_UNLIKELY(hy_inspecting)) hy_inspect_send({arguments});")
        if self.function.call.startswith(("hy_p2p_start(", "hy_persistent_p2p(", "hy_imrecv(")):
            arguments = f"request_, &{p.name}_, {str(receiving).lower()}, {peer}, {CALLER}"
            self.notes.append(f"{CHECKING} hy_buffers_watch({arguments});")
        elif receiving and self.function.call.startswith(("hy_recv(", "hy_sendrecv(")):
            self.notes.append(f"{CHECKING} hy_buffers_check_receive(&{p.name}_, source);")

    def add(self, p: Parameter) -> None:
        family = p.kind.family
        if p.is_array:
            self.add_array(p)
        elif p.raw:
            return
        elif p.is_data:
            self.add_data(p)
        elif p.kind.handle:
            self.add_handle(p)
        elif p.direction != "in" and p.kind.large_type and p.c_type(self.function.large) == "int":
            self.add_narrow_output(p)
        elif family == "choice" or p.nullable or (family == "status" and p.direction == "out"):
            return
        elif p.direction != "in" or family in ("status", "string", "callback"):
            self.require(p)
        else:
            self.check_value(p, p.name)

    def describe_collective(self) -> None:
        self.before += ["hy_coll_call call;", f"call.kind = HY_COLL_{self.function.row.upper()};"]
        side = "receive"
        for name, value in self.arguments.items():
            if name in ("comm", "root", "op"):
                self.before.append(f"call.{name} = {value};")
            elif name not in ("info", "request"):
                side = {"sendbuf": "send", "recvbuf": "receive"}.get(name, side)
                member = next(member for end, member in SIDE_FIELDS.items() if name.endswith(end))
                self.before.append(f"call.{side}.{member} = {value};")

    def call(self) -> str:
        text = self.function.call
        if "collective" in self.function.flags:
            self.describe_collective()
        text = re.sub(r"(?<![\w.>])\w+(?![\w(])", lambda word: self.arguments.get(word[0], word[0]), text)
        text = re.sub(r"\bLARGE\b", "true" if self.function.large else "false", text)
        return text.replace("...", ", ".join(self.arguments.values()))

    def raise_error(self) -> str:
        function = self.function
        if "on_handler" in function.flags:
            made = function.parameters[-1].kind.handle.upper()
            return f'hy_error_raise_with(errhandler_, HY_KIND_{made}, err, "{function.name}")'
        given = [p for p in function.parameters
                 if p.direction != "out" and not p.raw and not p.is_array and p.kind.handle]
        scopes = [text.format(f"{p.name}_") for handle, text in SCOPES.items()
                  for p in given if p.kind.handle == handle]
        scope = "&hy_file_defaults" if "on_file" in function.flags else (scopes + ["NULL"])[0]
        return f'hy_error_raise({scope}, err, "{function.name}")'


def check_order(p: Parameter) -> int:
    """Ranks are checked against the communicator, and a buffer needs its count and datatype."""
    if p.is_data:
        return 2
    return 0 if p.kind.handle in SCOPES and p.direction != "out" else 1


def locks(function: Function) -> str:
    """The set of locks that the call takes, as a C expression."""
    if function.locks != "worker":
        return f"HY_LOCK_{function.locks.upper()}"
    given = {p.kind.handle: p for p in function.parameters if p.direction != "out"}
    for handle in ("win", "comm"):
        if handle in given:
            return f"hy_worker_of_scope({given[handle].name}, HY_KIND_{handle.upper()})"
    if "message" in given:
        return f"hy_worker_of_message({given['message'].name})"
    p = given["request"]
    by_value = p.direction == "in" and not p.is_array
    return f"hy_workers_of_requests({p.length or 1}, {'&' * by_value}{p.name})"


def statements(function: Function) -> list[str]:
    body = Body(function, arguments={p.name: p.name for p in function.parameters})
    for parameter in sorted(function.parameters, key=check_order):
        body.add(parameter)
    call = body.call()
    unused = [f"(void){p.name};" for p in function.parameters
              if p.raw and not re.search(rf"\b{p.name}\b", call) and "collective" not in function.flags]
    if "bare" in function.flags:
        return [*unused, f"return {call};"]
    anytime = bool(function.flags & {"anytime", "tool"})
    lines = [*unused,
             f'{"hy_enter_any_time" if anytime else "HY_ENTER"}("{function.name}", {locks(function)});']
    if "tool" in function.flags:
        return [*lines, f"int err = {call};", "hy_leave();", "return err;"]
    query = "query" in function.flags
    if query:
        lines[-1] = f'bool entered = hy_enter_query("{function.name}");'
    raised = f'(hy_enter_failed_query("{function.name}", entered), {body.raise_error()})' if query \
        else body.raise_error()
    return [
        *lines,
        *body.variables,
        f"int err = {'MPI_SUCCESS' if anytime else 'hy_check_active()'};",
        *(f"if (err == MPI_SUCCESS) err = {check};" for check in body.checks),
        "if (err == MPI_SUCCESS) {",
        *(f"  {line}" for line in [*body.before, f"err = {call};", *body.after]),
        "}",
        f"if (HY_UNLIKELY(err != MPI_SUCCESS)) return {raised};",
        # The compiler merges this test with the one in hy_leave.
        *([f"if (HY_UNLIKELY(hy_thread.locking)) {{ {' '.join(body.notes)} }}"] if body.notes else []),
        "if (entered) hy_leave();" if query else "hy_leave();",
        "return MPI_SUCCESS;",
    ]


def define(function: Function, prototype: str, language: str) -> list[str]:
    body = statements(replace(function, call=function.call.replace("LANGUAGE", language)))
    hot = "HY_FLATTEN " if "hot" in function.flags else ""
    return ["", f"/* Row {function.row}. */", f"HY_EXPORT {hot}{prototype} {{",
            *(f"  {line}" for line in body), "}"]


def write_chapter(chapter: Chapter) -> str:
    lines = [f"/* Generated from api/table/{chapter.name}.rows. */"]
    lines += [f'#include "{header}"' for header in ["api/entry.h", *chapter.includes]]
    for function in (function for function in chapter.functions if function.enabled):
        lines += [*define(function, function.prototype("P"), "HY_C"), f"HY_PROFILING_ALIAS({function.name});"]
        if function.has_language:
            narrow = any(p.kind.family == "int_value" for p in function.parameters)
            twin = replace(function, name=function.fortran_twin).prototype()
            lines += define(function, twin, "HY_FORTRAN_MPI1" if narrow else "HY_FORTRAN")
    return "\n".join(lines) + "\n"
