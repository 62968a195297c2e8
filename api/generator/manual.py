"""Writes a manual page for each MPI call, from the binding table."""
import argparse
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

import fortran_rules as rules
from fortran_module import declare, dummy_name, INTEGERS
from kinds import KINDS
from main import API, update
from table import Function, Parameter, read_chapters

DOCS = API.parent / "docs"
# For each chapter of the table: what its calls are about, and the page of our manual on that.
TOPICS = {
    "abi": ("the application binary interface", "environment.md"),
    "collectives": ("collective communication", "collectives.md"),
    "communicators": ("groups, communicators and attributes", "collectives.md"),
    "datatypes": ("datatypes", "datatypes.md"),
    "deprecated": ("a deprecated call", "migrating.md"),
    "environment": ("errors, memory, timers and inquiries", "environment.md"),
    "extensions": ("GPU support and stream-ordered calls", "streams.md"),
    "external": ("generalized requests and statuses", "point-to-point.md"),
    "info": ("info objects", "environment.md"),
    "io": ("file access", "io.md"),
    "languages": ("sharing between C and Fortran", "fortran.md"),
    "p2p": ("point-to-point communication", "point-to-point.md"),
    "partitioned": ("partitioned communication", "point-to-point.md"),
    "processes": ("start-up, sessions and dynamic processes", "processes.md"),
    "removed": ("a call that MPI-3.0 removed", "datatypes.md"),
    "rma": ("one-sided communication", "rma.md"),
    "tools": ("the tools interface", "tools-interface.md"),
    "topologies": ("virtual topologies", "topology.md"),
}
DIRECTIONS = {"in": "Input", "out": "Output", "inout": "Input and output"}
# What Halyard demands of an input of each kind that has a check.
DEMANDS = {
    "intracomm": "It must be an intra-communicator.",
    "intercomm": "It must be an inter-communicator.",
    "committed": "It must be committed.",
    **dict.fromkeys(("count", "int_count", "length", "tag"), "It must not be negative."),
    "any_tag": "It is a tag or MPI_ANY_TAG.",
    "dest": "It is a rank or MPI_PROC_NULL.",
    "source": "It is a rank, MPI_ANY_SOURCE or MPI_PROC_NULL.",
    "root": "It is a rank, or on an inter-communicator also MPI_ROOT or MPI_PROC_NULL.",
}


@dataclass
class Page:
    chapter: str
    forms: list[Function]  # the call, and its large-count form if it has one

    @property
    def name(self) -> str:
        return self.forms[0].name


def escape(text: str) -> str:
    return text.replace("\\", "\\e").replace("-", "\\-")


def listing(heading: str, lines: list[str]) -> list[str]:
    return [f".SS {heading}", ".nf", *map(escape, lines), ".fi"]


def wrap(text: str, ending: str = "") -> list[str]:
    """Breaks lines only after commas."""
    tied = re.sub(r"(?<!,) ", "~", text)
    filled = textwrap.fill(tied, 68, subsequent_indent="    ", break_long_words=False)
    return filled.replace("~", " ").replace("\n", ending + "\n").split("\n")


def fortran_form(function: Function, f08: bool) -> list[str]:
    given = rules.parameters(function)
    dummies = [dummy_name(p) for p in given] + ["ierror"] * rules.has_ierror(function)
    by_callback = any(p.kind.family == "callback" for p in given)
    name = function.name if by_callback else function.name.removesuffix("_c")
    word = "subroutine" if function.result == "int" else f"{INTEGERS[function.result]} function"
    lines = []
    for p in given:
        any_type = not f08 and (p.kind.family == "choice" or p.name == "buffer_addr")
        lines += [f"<any type> :: {p.name}(*)"] if any_type else declare(function, p, f08, True, False)
    lines += [f"integer{', optional' * f08}, intent(out) :: ierror"] * rules.has_ierror(function)
    return ["", *wrap(f"{word} {name}({', '.join(dummies)})", " &"), *(f"  {line}" for line in lines)]


def synopsis(page: Page) -> list[str]:
    prototypes = [line for form in page.forms for line in ("", *wrap(form.prototype() + ";"))]
    lines = listing("C", ["#include <mpi.h>", *prototypes])
    for heading, module, f08, has in (("Fortran 2008", "mpi_f08", True, rules.in_f08),
                                      ("Fortran", "mpi  ! or: include 'mpif.h'", False, rules.in_legacy)):
        forms = [line for form in page.forms if has(form) for line in fortran_form(form, f08)]
        lines += listing(heading, [f"use {module}", *forms]) if forms else []
    return lines


def describe(function: Function, p: Parameter) -> str:
    facts = [DIRECTIONS[p.direction] + "."]
    if p.is_array and p.length and not p.length.isdigit():
        facts.append(f"An array of {p.length} elements.")
    if p.kind.family == "string" and p.length:
        facts.append(f"It needs room for {p.length} characters.")
    if p.kind.family == "choice" and rules.takes_sections(function) and "Pack" not in function.row.title():
        facts.append("It may be in host or device memory.")
    if p.kind.family == "status" and p.direction == "out":
        facts.append(f"It may be MPI_STATUS{'ES' * p.is_array}_IGNORE.")
    if p.kind.family == "index":
        facts.append("It counts from 0 in C and from 1 in Fortran.")
    if p.nullable:
        facts.append(f"It may be {'the null handle' if p.kind.handle else 'NULL'}.")
    if p.direction == "in" and not p.is_array and (not p.raw or "collective" in function.flags):
        facts += [text for kind, text in DEMANDS.items() if p.kind is KINDS[kind]]
    return " ".join(facts)


def notes(function: Function) -> list[str]:
    successor = re.search(r"HY_REMOVED\((\w+)", function.call)
    facts = {
        f"MPI-3.0 removed it. Use {successor[1] if successor else ''}.": successor is not None,
        "It is an extension, which other MPI libraries may lack.": function.name.startswith("MPIX_"),
        "It may be called before MPI is initialised and after it is finalised.": "anytime" in function.flags,
        "It returns its errors, and calls no error handler.": "tool" in function.flags,
        "Errors go to the error handler of MPI_FILE_NULL.": "on_file" in function.flags,
        "Errors go to the error handler that it is given.": "on_handler" in function.flags,
        "Fortran does not have it.": not rules.in_legacy(function) and not rules.in_f08(function),
        f"A profiling tool can replace it, and reaches Halyard's own as P{function.name}.": True,
    }
    return [text for text, holds in facts.items() if holds]


def read_sections() -> dict[str, list[tuple[str, str]]]:
    """For each MPI name, the pages of our manual that have it, each with a heading that it is under."""
    places: dict[str, list[tuple[str, str]]] = {}
    for path in sorted(DOCS.glob("*.md")):
        prose = re.sub(r"(?ms)^```.*?^```", "", path.read_text())  # an example uses many calls in passing
        for section in re.split(r"(?m)^#+ ", prose)[1:]:
            heading = section.partition("\n")[0].replace("`", "")
            for name in set(re.findall(r"MPIX?_\w+", section)):
                places.setdefault(name, []).append((path.name, heading))
    return places


def references(page: Page, places: list[tuple[str, str]]) -> list[str]:
    headings: dict[str, list[str]] = {TOPICS[page.chapter][1]: ["The page for this kind of call"]}
    for file, heading in places:
        headings.setdefault(file, []).append(heading)
    lines = ["Halyard's notes are in share/doc/halyard/docs:"]
    for file, under in headings.items():
        lines += [".TP", f".I {escape(file)}", "\\&" + escape("; ".join(under))]
    return lines


def write_page(page: Page, relatives: list[str], places: list[tuple[str, str]], version: str) -> str:
    function = page.forms[0]
    arguments = [line for p in function.parameters
                 for line in (".TP", f".I {p.name}", escape(describe(function, p)))]
    names = ", ".join(form.name for form in page.forms)
    others = [f".BR {name} (3)," for name in relatives]
    return "\n".join([
        f'.TH {page.name} 3 "" "Halyard {version}"', ".nh", ".ad l",
        ".SH NAME", f"{names} \\- {escape(TOPICS[page.chapter][0])}",
        ".SH SYNOPSIS", *synopsis(page),
        *([".SH ARGUMENTS", *arguments] if arguments else []),
        ".SH NOTES", *map(escape, notes(function)), ".PP", *references(page, places),
        ".SH SEE ALSO", *others, ".BR mpicc (1),", ".BR mpirun (1)", ""])


def stem(name: str) -> str:
    """What the blocking, nonblocking, persistent and stream-ordered forms of a call have in common."""
    return re.sub(r"^mpix?_|_init$|_enqueue$", "", name.lower()).replace("file_i", "file_")


def read_pages() -> list[Page]:
    pages: dict[str, Page] = {}
    for chapter in read_chapters(API / "table"):
        for function in chapter.functions:
            if function.enabled:
                name = function.name.removesuffix("_c")
                pages.setdefault(name, Page(chapter.name, [])).forms.append(function)
    return list(pages.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the pages go")
    parser.add_argument("--version", required=True)
    options = parser.parse_args()

    pages, places = read_pages(), read_sections()
    stems = {page.name: stem(page.name) for page in pages}
    for page in pages:
        own = stems[page.name]
        relatives = [name for name, other in stems.items()
                     if name != page.name and (other in (own, "i" + own) or own == "i" + other)]
        text = write_page(page, relatives, places.get(page.name, []), options.version)
        update(options.folder / f"{page.name}.3", text)
        for form in page.forms[1:]:
            update(options.folder / f"{form.name}.3", f".so man3/{page.name}.3\n")


if __name__ == "__main__":
    main()
