"""Fills the template of mpi.h."""
import textwrap

from table import Chapter, Constant

ENUMS = ("MPI_T_cb_safety", "MPI_T_source_order")


def define(constant: Constant) -> str:
    if not constant.type.startswith("int:"):
        return f"#define {constant.name} (({constant.type}){constant.value})"
    return f"#define {constant.name} " + (f"({constant.value})" if "-" in constant.value else constant.value)


def write_header(template: str, constants: list[Constant], chapters: list[Chapter]) -> str:
    values = [define(constant) for constant in constants if constant.type not in ENUMS]
    for enum in ENUMS:
        members = ",\n".join(f"  {c.name} = {c.value}" for c in constants if c.type == enum)
        values.append(f"\ntypedef enum {enum} {{\n{members}\n}} {enum};")
    prototypes = [textwrap.fill(f"{function.prototype(prefix)};", 110, subsequent_indent="    ")
                  for prefix in ("", "P") for chapter in chapters for function in chapter.functions]
    text = template.replace("/* @CONSTANTS@ */", "\n".join(values))
    return text.replace("/* @FUNCTIONS@ */", "\n".join(prototypes))
