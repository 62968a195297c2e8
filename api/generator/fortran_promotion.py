"""The Fortran declarations that follow flags which change kinds, such as -fdefault-real-8.

The lines suit both source forms. They avoid intrinsics such as KIND, whose names programs use for variables.
"""

# For each datatype: a literal of the type that it stands for, and the table that it is looked up in.
DATATYPES = {
    "MPI_REAL": ("0.0", "REAL"), "MPI_DOUBLE_PRECISION": ("0D0", "REAL"),
    "MPI_COMPLEX": ("0.0", "COMPLEX"), "MPI_DOUBLE_COMPLEX": ("0D0", "COMPLEX"),
    "MPI_2REAL": ("0.0", "PAIR"), "MPI_2DOUBLE_PRECISION": ("0D0", "PAIR"),
    "MPI_REAL4": ("0.0_4", "SIZED_REAL"), "MPI_REAL8": ("0.0_8", "SIZED_REAL"),
    "MPI_COMPLEX8": ("0.0_4", "SIZED_COMPLEX"), "MPI_COMPLEX16": ("0.0_8", "SIZED_COMPLEX"),
}
# The datatypes for kinds 4, 8, 10 and 16.
TABLES = {
    "REAL": ("MPI_REAL", "MPI_DOUBLE_PRECISION", "MPI_LONG_DOUBLE", "MPI_REAL16"),
    "COMPLEX": ("MPI_COMPLEX", "MPI_DOUBLE_COMPLEX", "MPI_C_LONG_DOUBLE_COMPLEX", "MPI_COMPLEX32"),
    "PAIR": ("MPI_2REAL", "MPI_2DOUBLE_PRECISION", "MPI_DATATYPE_NULL", "MPI_DATATYPE_NULL"),
    "SIZED_REAL": ("MPI_REAL4", "MPI_REAL8", "MPI_LONG_DOUBLE", "MPI_REAL16"),
    "SIZED_COMPLEX": ("MPI_COMPLEX8", "MPI_COMPLEX16", "MPI_C_LONG_DOUBLE_COMPLEX", "MPI_COMPLEX32"),
}
# A sixteenth of a real's binary digits is the index into a table: 1, 3, 4 and 7 for those kinds.
INDEX_NAMES = {"0.0": "HALYARD_SP", "0D0": "HALYARD_DP", "0.0_4": "HALYARD_R4", "0.0_8": "HALYARD_R8"}


def require(subject: str, cause: str, one: str) -> list[str]:
    """Lines that compile only if the expression `one` is 1. The compiler's message then quotes the cause."""
    return [f"TYPE HY_{subject}_RULE", f"  INTEGER {cause}({one})", "END TYPE",
            f"TYPE HY_{subject}_CHECK", f"  TYPE(HY_{subject}_RULE) :: HOLDS=HY_{subject}_RULE((/0/))",
            "END TYPE"]


INTEGER_CHECK = require("INT", "MPI_NEEDS_4_BYTE_INTEGERS", "BIT_SIZE(0)-31")
CLOCK_NAMES = ("MPI_WTIME", "MPI_WTICK", "PMPI_WTIME", "PMPI_WTICK")
# Under -freal-8-real-N no REAL can receive the result.
PLAIN_CLOCK = [
    *require("REAL", "USE_MPIFORT_WITH_FREAL_8_FLAGS", "MAXEXPONENT(0.0_8)-1023"),
    *(f"REAL(SELECTED_REAL_KIND(15)) {name}" for name in CLOCK_NAMES),
    f"EXTERNAL {', '.join(CLOCK_NAMES)}",
]
# Each kind of result has a symbol of its own in fortran/language.c.
CLOCK = [
    "ABSTRACT INTERFACE",
    "  FUNCTION HY_CLOCK() BIND(C)",
    "    USE, INTRINSIC :: ISO_C_BINDING, ONLY: C_DOUBLE",
    "    REAL(C_DOUBLE) HY_CLOCK",
    "  END FUNCTION",
    "END INTERFACE",
    "CHARACTER(7), PARAMETER :: HY_ENDS='f  l  q'",
    "CHARACTER, PARAMETER :: HY_END=HY_ENDS(HALYARD_R8:HALYARD_R8)",
    *(f"PROCEDURE(HY_CLOCK),BIND(C,NAME='{name.lower()}_'//HY_END)::{name}" for name in CLOCK_NAMES),
]


def datatype(name: str) -> str:
    """The expression for its handle, or nothing if no flag changes it."""
    if name not in DATATYPES:
        return ""
    literal, table = DATATYPES[name]
    return f"HALYARD_{table}({INDEX_NAMES[literal]})"


def tables(handles: dict[str, str]) -> list[str]:
    lines = [f"INTEGER, PARAMETER :: {name}=ISHFT(DIGITS({literal}),-4)"
             for literal, name in INDEX_NAMES.items()]
    for table, names in TABLES.items():
        single, double, extended, quadruple = (handles[name] for name in names)
        lines += [f"INTEGER HALYARD_{table}(7)",
                  f"PARAMETER (HALYARD_{table}=(/{single},0,{double},{extended},0,0,{quadruple}/))"]
    return lines
