"""Which parameters hold constants, and the C functions that translate each set of constants."""
import re

from family import Family
from table import Constant, Function, Parameter

# A domain is a set of constants that one parameter chooses from: the types of constants.tsv, or single names.
DOMAINS = {
    "rank": "int:rank MPI_ANY_SOURCE",
    "tag": "MPI_ANY_TAG",
    "listed_error": "int:error_class int:tool_error",
    "keyval": "int:keyval int:comm_keyval int:win_keyval",
    "distribution": "MPI_DISTRIBUTE_NONE MPI_DISTRIBUTE_BLOCK MPI_DISTRIBUTE_CYCLIC",
    "block_size": "MPI_DISTRIBUTE_DFLT_DARG",
    "displacement": "MPI_DISPLACEMENT_CURRENT",
    "choice": "MPI_IN_PLACE MPI_BUFFER_AUTOMATIC",
    "weights": "MPI_UNWEIGHTED MPI_WEIGHTS_EMPTY",
    "pvar_handle": "MPI_T_PVAR_ALL_HANDLES",
    "safety": "MPI_T_cb_safety",
    "source_order": "MPI_T_source_order",
    **{name: f"int:{name}" for name in (
        "array_order combiner compare file_mode lock_type seek split_type thread_level tool_bind "
        "tool_pvar_class tool_scope tool_verbosity topology typeclass "
        "win_assert win_flavor win_model").split()},
}
BIT_SETS = {"file_mode", "win_assert"}
ADDRESSES = {"choice", "weights", "pvar_handle"}

# The domain of a parameter, by a pattern for "Row.parameter". layer.h has the domains `error` and `stream`.
PARAMETERS = {
    r".*\.(source|dest|root|target_rank|rank_source|rank_dest|ranks1|ranks2)|Win_\w+\.rank": "rank",
    r"Dist_graph_(create_adjacent|neighbors)\.(sources|destinations)": "rank",
    r".*\.recvtag|Status_\w+\.tag|(MPIX_)?(Recv|Irecv|\w*[Pp]robe)\w*\.tag": "tag",
    r"(?!Abort)\w+\.(error|errorcode|errorclass|array_of_errcodes)": "error",
    r".*keyval": "keyval",
    r".*\.array_of_distribs": "distribution",
    r".*\.array_of_dargs": "block_size",
    r"File_set_view\.disp": "displacement",
    r".*\.buffer_addr": "choice",
    r".*\.\w*weights": "weights",
    r"T_pvar_(?!handle)\w+\.handle": "pvar_handle",
    r".*\.cb_safety": "safety",
    r".*\.ordering": "source_order",
    r".*\.order": "array_order",
    r".*\.combiner": "combiner",
    r"\w+_compare\.result": "compare",
    r".*\.amode": "file_mode",
    r".*\.lock_type": "lock_type",
    r".*\.whence": "seek",
    r".*\.split_type": "split_type",
    r".*\.(required|provided)": "thread_level",
    r"T_\w+\.bind": "tool_bind",
    r"T_\w+\.var_class": "tool_pvar_class",
    r"T_\w+\.scope": "tool_scope",
    r"T_\w+\.verbosity": "tool_verbosity",
    r"Topo_test\.status": "topology",
    r".*\.typeclass": "typeclass",
    r".*\.assert": "win_assert",
    r".*\.stream": "stream",
}


def domain_of(function: Function, p: Parameter) -> str:
    """Empty for a parameter whose values mean the same everywhere."""
    if p.kind.family == "choice" and p.name != "location":  # MPI_Get_address returns what it was given.
        return "choice"
    place = f"{function.row}.{p.name}"
    return next((domain for pattern, domain in PARAMETERS.items() if re.fullmatch(pattern, place)), "")


def pairs(domain: str, family: Family, constants: list[Constant]) -> list[tuple[int, int]]:
    """Foreign values, each with the native one. Where a value occurs twice, its first pair counts."""
    native = {c.name: int(c.value, 0) for c in constants if {c.name, c.type} & set(DOMAINS[domain].split())}
    found = [(number, native[fact.name]) for fact in family.facts if fact.name in native
             for number in fact.numbers]
    if domain == "block_size":  # The default of the standard ABI is a size too, which is written negated.
        found.append((found[0][1], -found[0][1]))
    if domain in ADDRESSES | BIT_SETS:
        return found
    # A value that only one side has must stay invalid on the other, and must come back unchanged.
    foreign_values, native_values = (set(side) for side in zip(*found)) if found else (set(), set())
    return found + list(zip(sorted(native_values - foreign_values), sorted(foreign_values - native_values)))


def translator(domain: str, direction: str, table: list[tuple[int, int]]) -> list[str]:
    first = dict(reversed(table))
    if domain in BIT_SETS:
        terms = [f"(value & {old} ? {new} : 0)" for old, new in table]
        body = [f"return {' | '.join(terms)} | (value & ~{sum(first)} ? HY_UNKNOWN_BIT : 0);"]
    else:
        cases = [f"  case {old}: return {new};" for old, new in sorted(first.items()) if old != new]
        body = ["switch (value) {", *cases, "  default: return value;", "}"]
    return ["", f"static inline intptr_t hy_{domain}_{direction}(intptr_t value) {{",
            *(f"  {line}" for line in body), "}"]


def write_translators(family: Family, constants: list[Constant]) -> list[str]:
    lines = ["enum { HY_UNKNOWN_BIT = 1 << 30 };"]
    for domain in DOMAINS:
        table = pairs(domain, family, constants)
        lines += translator(domain, "in", table) + translator(domain, "out", [(b, a) for a, b in table])
    return lines
