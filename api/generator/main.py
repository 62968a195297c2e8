"""Writes mpi.h from the tables."""
import re
import sys
from pathlib import Path

API = Path(__file__).resolve().parent.parent


def rows(name: str) -> list[list[str]]:
    return [line.split("\t") for line in (API / "table" / name).read_text().splitlines()[1:]]


def main() -> None:
    out, version, gpu = sys.argv[1:]
    lines = []
    for enum in ("MPI_T_cb_safety", "MPI_T_source_order"):
        members = ", ".join(f"{n} = {v}" for n, t, v in rows("constants.tsv") if t == enum)
        lines.append(f"typedef enum {enum} {{ {members} }} {enum};")
    for name, kind, value in rows("constants.tsv"):
        if kind.startswith("int:"):
            lines.append(f"#define {name} " + (f"({value})" if value[0] == "-" else value))
        elif kind not in ("MPI_T_cb_safety", "MPI_T_source_order"):
            lines.append(f"#define {name} (({kind}){value})")
    calls = []
    for name, _, result, parameters in rows("functions.tsv"):
        listed = re.sub(r"(\[\S*\]) (\w+)", r" \2\1", parameters).replace(";", ",")
        calls += [f"{result} {prefix}{name}({listed});" for prefix in ("", "P")]
    text = (API / "include/mpi.h.in").read_text().replace("@VERSION@", version).replace("@HAVE_GPU@", gpu)
    text = text.replace("/* @CONSTANTS@ */", "\n".join(lines)).replace("/* @FUNCTIONS@ */", "\n".join(calls))
    Path(out).write_text(text)


main()
