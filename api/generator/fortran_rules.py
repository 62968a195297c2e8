"""Which functions Fortran has, and what becomes of their buffers."""
from table import Function, Parameter

ADDRESS_ONLY = {"MPI_Get_address", "MPI_Free_mem", "MPI_Win_detach", "MPI_Compare_and_swap",
                "MPI_Fetch_and_op"}


def is_large(function: Function) -> bool:
    return function.name.endswith("_c")


def in_legacy(function: Function) -> bool:
    """Whether `use mpi` and mpif.h have it."""
    return not function.flags & {"c_only", "tool"} and not is_large(function)


def in_f08(function: Function) -> bool:
    if function.flags & {"c_only", "tool"} or function.row.startswith(("Attr_", "Keyval_")):
        return False
    # MPI_Aint and MPI_Count are one kind, so a form that differs only in that would be ambiguous.
    widened = any(p.kind.large_type and p.kind.c_type == "int" for p in function.parameters)
    return widened or not function.large


def parameters(function: Function) -> list[Parameter]:
    absent = {"argv"} if function.row == "Info_create_env" else set()
    return [p for p in function.parameters if p.kind.family != "absent" and p.name not in absent]


def buffers(function: Function) -> list[Parameter]:
    return [p for p in function.parameters if p.kind.family == "choice"]


def has_ierror(function: Function) -> bool:
    return function.result == "int" and not function.variadic


def made_request(function: Function) -> bool:
    return any(p.kind.handle == "request" and p.direction == "out" for p in function.parameters)


def buffer_outlives_call(function: Function) -> bool:
    """Or its address matters. Either way, a compiler's temporary copy of a section would be wrong."""
    marks = ("attach", "_begin", "_end", "Get_address", "enqueue")
    return bool(buffers(function)) and (made_request(function) or any(mark in function.name for mark in marks)
                                        or any(p.kind.handle == "win" for p in function.parameters))


def own_type(function: Function, buffer: Parameter) -> list[Parameter]:
    """The parameters after a buffer, up to a datatype that describes it alone; else none."""
    position = function.parameters.index(buffer)
    if position > 0 and function.parameters[position - 1].kind.family == "choice":
        return []
    following = []
    for p in function.parameters[position + 1:position + 4]:
        if p.kind.family == "choice" or p.kind.handle not in ("", "type") or p.direction != "in":
            break
        following.append(p)
        if p.kind.handle == "type":
            return [] if p.is_array else following
    return []


def takes_address_only(function: Function) -> bool:
    return function.name in ADDRESS_ONLY or function.row.endswith("_end")


def section_method(function: Function, buffer: Parameter) -> str:
    """'type', or the hy_section_use of a buffer of blocks."""
    row = function.row.lower()
    many_blocks = "alltoall" in row or ("gather" in row and buffer.name == "recvbuf") or (
        "scatter" in row and buffer.name == "sendbuf")
    if len(own_type(function, buffer)) == 2 and not many_blocks:
        return "type"
    # A copy needs a collective's request to keep it.
    if buffer_outlives_call(function) and not ("collective" in function.flags and made_request(function)):
        return "HY_SECTION_IN_PLACE"
    return "HY_SECTION_READ" if buffer.direction == "in" else "HY_SECTION_WRITTEN"
