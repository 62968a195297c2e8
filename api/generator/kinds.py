"""The kinds of parameter that a row may use. api/README.md describes them for users of the table."""
from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    c_type: str
    large_type: str = ""  # in the _c form, where it differs
    check: str = ""  # of an input; {name} is its name, {value} its converted value, {comm} the communicator
    indirect: bool = False  # an input is a pointer to const
    handle: str = ""  # the kind of object behind a handle
    family: str = "plain"  # what sets it apart in Fortran


def not_negative(error_class: str) -> str:
    return f'hy_check_not_negative("{{name}}", {{value}}, {error_class})'


def against_comm(function: str) -> str:
    return f'{function}("{{name}}", {{value}}, {{comm}})'


def alone(function: str) -> str:
    return f'{function}("{{name}}", {{value}})'


HANDLES = {
    "comm": "MPI_Comm", "errhandler": "MPI_Errhandler", "file": "MPI_File", "group": "MPI_Group",
    "info": "MPI_Info", "message": "MPI_Message", "op": "MPI_Op", "request": "MPI_Request",
    "session": "MPI_Session", "type": "MPI_Datatype", "win": "MPI_Win",
}

KINDS = {
    **{name: Kind(c_type, handle=name) for name, c_type in HANDLES.items()},
    "intracomm": Kind("MPI_Comm", check=alone("hy_check_intracomm"), handle="comm"),
    "intercomm": Kind("MPI_Comm", check=alone("hy_check_intercomm"), handle="comm"),
    "committed": Kind("MPI_Datatype", check=alone("hy_check_committed"), handle="type"),

    "int": Kind("int"),
    "flag": Kind("int", family="logical"),
    "index": Kind("int", family="index"),
    "length": Kind("int", check=not_negative("MPI_ERR_ARG")),
    "int_count": Kind("int", check=not_negative("MPI_ERR_COUNT")),
    "tag": Kind("int", check=alone("hy_check_tag")),
    "any_tag": Kind("int", check=alone("hy_check_any_tag")),
    "dest": Kind("int", check=against_comm("hy_check_dest")),
    "source": Kind("int", check=against_comm("hy_check_source")),
    "root": Kind("int", check=against_comm("hy_check_root")),
    "weights": Kind("int", family="weights"),
    "errcodes": Kind("int", family="errcodes"),
    "range": Kind("int", family="range"),

    "count": Kind("int", "MPI_Count", check=not_negative("MPI_ERR_COUNT")),
    "wide": Kind("int", "MPI_Count"),
    "displ": Kind("int", "MPI_Aint"),
    "bytes": Kind("MPI_Aint", "MPI_Count"),
    "aint": Kind("MPI_Aint"),
    "offset": Kind("MPI_Offset"),
    "large": Kind("MPI_Count"),
    "double": Kind("double"),

    "data": Kind("void", indirect=True, family="choice"),
    "buffer": Kind("void", indirect=True, family="choice"),
    "pointer": Kind("void *", family="pointer"),
    "stream": Kind("MPIX_Stream", family="pointer"),
    "prequest": Kind("MPIX_Prequest", family="pointer"),
    "logical_bytes": Kind("void *", family="logical_bytes"),
    "value": Kind("void *", family="value"),
    "int_value": Kind("void *", family="int_value"),
    "status": Kind("MPI_Status", indirect=True, family="status"),
    "string": Kind("char", indirect=True, family="string"),
    "strings": Kind("char **", family="strings"),
    "string_lists": Kind("char ***", family="string_lists"),
    "argc": Kind("int", family="absent"),
    "argv": Kind("char **", family="absent"),
}


def find_kind(name: str) -> Kind:
    """A name from mpi.h stands for itself: a callback, or a type of the tools interface."""
    if name.startswith("MPI"):
        return Kind(f"{name} *", family="callback") if "_function" in name else Kind(name)
    if name not in KINDS:
        raise ValueError(f"unknown kind '{name}'")
    return KINDS[name]
