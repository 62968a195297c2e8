"""Generates mpi.h, the entry points and the Fortran bindings from the binding table."""
import argparse
from pathlib import Path

from entry import write_chapter
from fortran_binding import write_bindings
from fortran_module import write_modules
from header import write_header
from table import read_chapters, read_constants

API = Path(__file__).resolve().parent.parent


def update(path: Path, text: str) -> None:
    """An unchanged file keeps its time, so a change to one row rebuilds one chapter."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the root of the build tree")
    parser.add_argument("--version", required=True)
    parser.add_argument("--gpu", required=True, choices=["0", "1"])
    options = parser.parse_args()

    chapters, constants = read_chapters(API / "table"), read_constants(API / "table")
    template = (API / "include/mpi.h.in").read_text()
    template = template.replace("@VERSION@", options.version).replace("@HAVE_GPU@", options.gpu)
    update(options.build / "include/mpi.h", write_header(template, constants, chapters))
    for chapter in chapters:
        update(options.build / f"api/entries/{chapter.name}.c", write_chapter(chapter))
        update(options.build / f"api/bindings/{chapter.name}.c", write_bindings(chapter))
    functions = [function for chapter in chapters for function in chapter.functions]
    for name, text in write_modules(API / "fortran", constants, functions).items():
        update(options.build / name, text)


if __name__ == "__main__":
    main()
