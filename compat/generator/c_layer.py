"""Writes a layer's C functions: translate the arguments, call libmpi_abi, translate the results."""
import re
from dataclasses import dataclass, field, replace

from domains import ADDRESSES, domain_of
from family import Family
from fortran_binding import c_function
from table import Function, Parameter

# layer/calls.c has a function that stands in for each of these, with native arguments.
ADJUSTED = {"Abi_get_version", "Attr_get", "Comm_get_attr", "Comm_split_type", "Error_class", "Error_string",
            "Get_version", "Open_port", "Type_get_contents", "Type_get_contents_c", "Win_get_attr"}

# The lengths of arrays for which the binding table gives none.
LENGTHS = {
    "Dist_graph_create_adjacent.sources": "indegree", "Dist_graph_create_adjacent.destinations": "outdegree",
    "Dist_graph_neighbors.sources": "maxindegree", "Dist_graph_neighbors.destinations": "maxoutdegree",
    "T_event_get_info.array_of_datatypes": "num_elements != NULL ? *num_elements : 0",
    "Comm_spawn.array_of_errcodes": "maxprocs",
    "Comm_spawn_multiple.array_of_errcodes": "hy_sum(array_of_maxprocs, count)",
}

# The adapter in layer/callbacks.h for a callback, by a pattern for its type.
ADAPTERS = {
    "User": "op", "File_errhandler": "file_errhandler", "errhandler": "errhandler",
    "(Comm|Type|Win)_copy|MPI_Copy": "copy", "(Comm|Type|Win)_delete|MPI_Delete": "delete",
    "Grequest_query": "query", "Grequest_free": "free", "Grequest_cancel": "cancel",
    "conversion_function_c": "large_conversion", "conversion": "conversion", "extent": "extent",
    "T_event_cb": "event", "T_event_free": "event_free", "T_event_dropped": "event_dropped",
}


def form(family: Family, kind: str) -> str:
    return "pointer" if family.has_pointers_for(kind) else "integer"


def foreign_type(family: Family, p: Parameter) -> str:
    if p.kind.handle:
        return f"hy_foreign_{form(family, p.kind.handle)}"
    others = {"MPI_Status": "hy_foreign_status", "MPIX_Stream": "int"}
    return "hy_function *" if p.kind.family == "callback" else others.get(p.kind.c_type, p.kind.c_type)


def as_foreign(family: Family, function: Function) -> Function:
    """With the family's types. Other kinds stay the same objects, by which Fortran's rules know them."""
    types = [foreign_type(family, p) for p in function.parameters]
    given = [p if c_type == p.kind.c_type else replace(p, kind=replace(p.kind, c_type=c_type))
             for p, c_type in zip(function.parameters, types)]
    kind = made_handle(function)
    result = f"hy_foreign_{form(family, kind)}" if kind else function.result
    return replace(function, parameters=tuple(given), result=result)


def made_handle(function: Function) -> str:
    """The kind of handle that an f2c or fromint function returns."""
    return function.row.split("_")[0].lower() if function.row.endswith(("_f2c", "_fromint")) \
        and function.result != "int" else ""


def type_count(function: Function, p: Parameter, comm: str, in_place: str) -> str:
    """Of a collective's array of datatypes."""
    sending = p.name == "sendtypes"
    peers = f"halyard_fortran_peers({comm}, {'Neighbor' in function.row:d}, {sending:d})"
    return f"{in_place} ? 0 : {peers}" if sending else peers


def differs_in_fortran(function: Function) -> bool:
    return function.has_language or any(p.kind.family == "callback" for p in function.parameters)


@dataclass
class Translation:
    """A translated parameter is a variable with an underscore after its name."""
    family: Family
    function: Function
    language: str = "c"
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    def inward(self, p: Parameter, value: str) -> str:
        if p.kind.handle == "request":
            return f"hy_request_{form(self.family, 'request')}_in({value})"
        if p.kind.handle:
            return f"hy_{form(self.family, p.kind.handle)}_in(HY_KIND_{p.kind.handle.upper()}, {value})"
        return f"({p.c_type(self.function.large)})hy_{domain_of(self.function, p)}_in({value})"

    def outward(self, p: Parameter, value: str) -> str:
        if p.kind.handle:
            return f"hy_{form(self.family, p.kind.handle)}_out({value})"
        return f"({foreign_type(self.family, p)})hy_{domain_of(self.function, p)}_out((intptr_t){value})"

    def start(self, p: Parameter, value: str) -> str:
        """An output starts with a value that no call writes, so that what a call leaves alone stays."""
        return self.inward(p, value) if p.direction != "out" else \
            "NULL" if p.kind.handle else f"({p.kind.c_type})HY_UNWRITTEN"

    def length(self, p: Parameter) -> str:
        comm = next((self.inward(q, q.name) for q in self.function.parameters if q.name == "comm"), "")
        if p.name in ("sendtypes", "recvtypes"):
            return type_count(self.function, p, comm, "(intptr_t)sendbuf == HY_FOREIGN_MPI_IN_PLACE")
        length = p.length or LENGTHS[f"{self.function.row}.{p.name}"]
        if self.function.row.startswith("Comm_spawn"):
            return f"halyard_fortran_is_root({comm}, (int)hy_rank_in(root)) ? {length} : 0"
        return length

    def array(self, p: Parameter) -> str:
        each, name = f"for (int64_t i = 0; i < {p.name}_count; i++)", p.name
        self.before += [f"HY_SCRATCH({p.kind.c_type}, {name}_, {name}, {self.length(p)});",
                        f"{each} {name}_[i] = {self.start(p, f'{name}[i]')};"]
        if p.direction != "in":  # A call changes an array of requests only by freeing some.
            changed = "== MPI_REQUEST_NULL" if p.direction == "inout" else f"!= {self.start(p, '')}"
            value = self.outward(p, f"{name}_[i]")
            self.after.append(f"{each} if ({name}_[i] {changed}) {name}[i] = {value};")
        # Only the root of a spawn knows the number of error codes. Elsewhere they stay native.
        return f"{name}_count > 0 ? {name}_ : {name}" if p.kind.family == "errcodes" else f"{name}_"

    def scalar(self, p: Parameter) -> str:
        name, c_type = p.name, p.kind.c_type
        if p.direction == "in":
            return self.inward(p, name)
        start = self.start(p, f"*{name}")
        start = f"{name} != NULL ? {start} : 0" if p.direction == "inout" else start
        self.before += [f"{c_type} {name}_was = {start};", f"{c_type} {name}_ = {name}_was;"]
        place = f"*(void **){name}" if c_type == "void *" else f"*{name}"
        self.after.append(f"if ({name}_ != {name}_was) {place} = {self.outward(p, f'{name}_')};")
        return f"{name} != NULL ? &{name}_ : NULL"

    def status(self, p: Parameter) -> str:
        name = p.name
        if "enqueue" in self.function.name:
            self.before.append(f"if (hy_status_given({name}) != NULL) return (int)hy_error_out("
                               f'hy_unsupported("a status in {self.function.name}", MPI_COMM_NULL));')
            return "MPI_STATUS_IGNORE"
        if p.is_array:
            each = f"for (int64_t i = 0; i < {name}_count; i++)"
            self.before += [f"HY_SCRATCH(MPI_Status, {name}_, hy_status_given({name}), {p.length});",
                            f"{each} hy_status_prepare(&{name}_[i]);"]
            self.after.append(f"{each} hy_status_out(&{name}_[i], &{name}[i], true);")
            return f"{name}_"
        given = f"hy_status_given({name}) != NULL"
        fill = f"hy_status_in({name}, &{name}_)" if p.direction == "in" else f"hy_status_prepare(&{name}_)"
        self.before.append(f"MPI_Status {name}_;")
        if p.direction != "in":
            self.after.append(f"if ({given}) hy_status_out(&{name}_, {name}, false);")
        return f"{given} ? {fill} : NULL"

    def string(self, p: Parameter) -> str:
        """The family's limit may be the lower one."""
        has_length = any(q.name == "resultlen" for q in self.function.parameters)
        self.before.append(f'char {p.name}_[{p.length}] = "";')
        self.after.append(f"if (err == MPI_SUCCESS) hy_string_out({p.name}_, {p.name}, "
                          f"HY_FOREIGN_{p.length}, {'resultlen' if has_length else 'NULL'});")
        return f"{p.name} != NULL ? {p.name}_ : NULL"

    def callback(self, p: Parameter) -> str:
        adapter = next(name for pattern, name in ADAPTERS.items() if re.search(pattern, p.kind.c_type))
        return f"({p.kind.c_type})hy_adapt({p.name}, hy_{self.language}_{adapter}_adapter)"

    def argument(self, p: Parameter) -> str:
        domain = domain_of(self.function, p)
        if p.kind.family == "callback":
            return self.callback(p)
        if p.kind.family == "status":
            return self.status(p)
        if p.kind.family == "string" and p.length:
            return self.string(p)
        if domain in ADDRESSES and p.kind.family != "pointer":
            return f"(void *)hy_{domain}_in((intptr_t){p.name})"
        if domain or p.kind.handle:
            return self.array(p) if p.is_array else self.scalar(p)
        return p.name

    def call(self, is_extension: bool) -> str:
        function = self.function
        arguments = {p.name: self.argument(p) for p in function.parameters}
        text = f"P{function.name}(...)"
        if is_extension:
            arguments_and_name = {**arguments, "NAME": f'"{function.name}"'}
            text = re.sub(r"\w+", lambda word: arguments_and_name.get(word[0], word[0]), function.call)
        elif function.row in ADJUSTED:
            text = f"hy_{self.language}_{function.row.lower()}(...)"
        elif function.has_language and self.language == "fortran":
            text = f"{function.fortran_twin}(...)"
        return text.replace("...", ", ".join(arguments.values()))

    def statements(self, is_extension: bool = False) -> list[str]:
        function, made = self.function, made_handle(self.function)
        first = function.parameters[0] if function.parameters else None
        if re.fullmatch(r"Status_\w+2\w+", function.row):
            return [f"return hy_status_copy({', '.join(p.name for p in function.parameters)});"]
        if first and made:
            native = f"hy_integer_in(HY_KIND_{made.upper()}, {first.name})"
            return [f"return hy_{form(self.family, made)}_out({native});"]
        if first and function.row.endswith(("_c2f", "_toint")):
            return [f"return hy_integer_out({self.inward(first, first.name)});"]
        call = self.call(is_extension)
        unused = [f"(void){p.name};" for p in function.parameters if not re.search(rf"\b{p.name}\b", call)
                  and is_extension]
        if "bare" in function.flags:
            return [f"return {call};"]
        return [*unused, *self.before, f"int err = {call};", *self.after, "return (int)hy_error_out(err);"]


def export(function: Function, name: str, statements: list[str]) -> list[str]:
    """The C names differ from the symbols, which mpi.h has declared with native types."""
    hot = "HY_FLATTEN " if "hot" in function.flags else ""
    prototype = replace(function, name=f"hy_foreign_{name}").prototype()
    return ["", f'HY_EXPORT {prototype} __asm__("P{name}");', *c_function(hot + prototype, statements)[1:],
            f"HY_FOREIGN_ALIAS({name});"]


def write_function(family: Family, function: Function, name: str, is_extension: bool) -> list[str]:
    return export(as_foreign(family, function), name, Translation(family, function).statements(is_extension))


def write_unsupported(name: str) -> list[str]:
    function = Function(name, name, (), "int", frozenset(), "", True, False)
    return export(function, name, [f'return (int)hy_error_out(hy_unsupported("{name}", MPI_COMM_NULL));'])
