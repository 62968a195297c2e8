"""Which functions Fortran has, and what becomes of their buffers."""
from kinds import KINDS
from table import Function, Parameter

ADDRESS_ONLY = {"MPI_Get_address", "MPI_Free_mem", "MPI_Win_detach", "MPI_Compare_and_swap"}


def is_large(function: Function) -> bool:
    return function.name.endswith("_c")


def in_legacy(function: Function) -> bool:
    """Whether `use mpi` and mpif.h have it."""
    return not function.flags & {"c_only", "tool"} and not is_large(function)


def in_f08(function: Function) -> bool:
    if function.flags & {"c_only", "tool", "removed"} or function.row.startswith(("Attr_", "Keyval_")):
        return False
    # MPI_Aint and MPI_Count are one kind, so a form that differs only in that would be ambiguous.
    widened = any(p.kind.large_type and p.kind.c_type == "int" for p in function.parameters)
    return widened or not function.large


def parameters(function: Function) -> list[Parameter]:
    absent = {"argv"} if function.row == "Info_create_env" else set()
    return [p for p in function.parameters if p.kind.family != "absent" and p.name not in absent]


def buffers(function: Function) -> list[Parameter]:
    return [p for p in function.parameters if p.kind.family == "choice"]


def typed_buffers(function: Function) -> list[tuple[Parameter, Parameter, Parameter]]:
    """The buffers that count on every rank, each with the count and the datatype that follow it."""
    given = function.parameters
    if function.row != "Bcast" and any(p.name == "root" for p in given):
        return []
    return [(p, count, datatype) for p, count, datatype in zip(given, given[1:], given[2:])
            if p.kind.family == "choice" and count.kind is KINDS["count"] and datatype.kind.handle == "type"
            and not count.is_array]


def has_ierror(function: Function) -> bool:
    return function.result == "int" and not function.variadic


def made_request(function: Function) -> bool:
    return any(p.kind.handle == "request" and p.direction == "out" for p in function.parameters)


def buffer_outlives_call(function: Function) -> bool:
    """Or its address matters. Either way, a compiler's temporary copy of a section would be wrong."""
    marks = ("attach", "_begin", "_end", "Get_address", "enqueue")
    return bool(buffers(function)) and (made_request(function) or any(mark in function.name for mark in marks)
                                        or any(p.kind.handle == "win" for p in function.parameters))


def copies_temporary(function: Function, buffer: Parameter) -> bool:
    """Whether a copy of the buffer can take its place, since the call reads what it holds now."""
    reads_later = any(mark in function.name for mark in ("_init", "enqueue"))
    return (buffer_outlives_call(function) and buffer.direction == "in" and not reads_later
            and takes_sections(function) and not takes_address_only(function))


def is_narrow_address(function: Function, p: Parameter) -> bool:
    """MPI-1 had default integers for addresses."""
    return "removed" in function.flags and p.kind is KINDS["aint"]


def takes_address_only(function: Function) -> bool:
    return function.name in ADDRESS_ONLY or function.row.endswith("_end")


def takes_sections(function: Function) -> bool:
    """Otherwise its buffer is plain memory, without a datatype, and must have no gaps."""
    return any(p.kind.handle == "type" for p in function.parameters)


def has_value_callback(function: Function) -> bool:
    """Its mpi_f08 callbacks have VALUE arguments, which Intel's compilers pass as the address of a copy."""
    return function.row.startswith(("Op_create", "Register_datarep"))


def is_frequent(function: Function) -> bool:
    """Its conversions are inlined whatever the compiler thinks of the file's size."""
    return any(p.kind.family == "choice" or p.kind.handle == "request" for p in function.parameters)
