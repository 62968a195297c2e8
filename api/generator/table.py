"""Reads the binding table, and expands each row into the functions that it stands for."""
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Iterator, Optional

from kinds import KINDS, Kind, find_kind

FLAGS = {"anytime", "bare", "c_only", "collective", "enqueue", "hot", "on_file", "on_handler", "query",
         "removed", "tool"}
LOCKS = ("none", "worker", "process", "all")
ROW = re.compile(r"(-)?(?:(\w+) )?(\w+)\((.*?)\)([\w ]*?)(?: -> (.+))?")
PARAMETER = re.compile(r"(raw )?(?:(out|inout) )?(\w+)(\?)?(?: (\w+))?(?:\[(\w*)\])?")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    direction: str = "in"
    raw: bool = False  # passed on as the user gave it, unchecked
    nullable: bool = False
    length: Optional[str] = None  # None for a scalar; "" for an array whose length the call does not state

    @property
    def is_array(self) -> bool:
        return self.length is not None and self.kind.family != "string"

    @property
    def is_data(self) -> bool:
        return self.kind is KINDS["data"]

    def c_type(self, large: bool) -> str:
        return self.kind.large_type if large and self.kind.large_type else self.kind.c_type

    def declaration(self, large: bool) -> str:
        base = self.c_type(large)
        const = "const " if self.direction == "in" else ""
        if self.kind.family == "range":
            return f"int {self.name}[][3]"
        if self.kind.indirect:
            return f"{const}{base} *{self.name}"
        if self.is_array:
            return f"{const}{base} {self.name}[]"
        star = "*" if self.direction != "in" and base != "void *" else ""
        return f"{base}{'' if base.endswith('*') else ' '}{star}{self.name}"


@dataclass(frozen=True)
class Function:
    name: str  # with MPI_ or MPIX_, and _c where it has one
    row: str  # the name of its row
    parameters: tuple[Parameter, ...]
    result: str
    flags: frozenset[str]
    call: str  # "..." stands for all the converted arguments
    enabled: bool
    variadic: bool
    large: bool = False
    locks: str = "all"  # one of LOCKS

    @property
    def has_language(self) -> bool:
        """Its call depends on the caller's language, so Fortran gets an entry point of its own."""
        return "LANGUAGE" in self.call

    @property
    def fortran_twin(self) -> str:
        return f"halyard_fortran_{self.row.lower()}"

    def prototype(self, prefix: str = "") -> str:
        listed = [p.declaration(self.large) for p in self.parameters] + ["..."] * self.variadic
        return f"{self.result} {prefix}{self.name}({', '.join(listed) or 'void'})"

    def triple(self, data: Parameter) -> tuple[Parameter, Parameter]:
        """The count and the datatype that go with a `data` parameter."""
        later = self.parameters[self.parameters.index(data):]
        return (next(p for p in later if p.kind is KINDS["count"]),
                next(p for p in later if p.kind.handle == "type"))


@dataclass
class Chapter:
    name: str
    includes: list[str] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)


@dataclass(frozen=True)
class Constant:
    name: str
    type: str  # "int:family", or the C type that the value is cast to
    value: str


def parse_parameter(text: str) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if not match:
        raise ValueError(f"cannot read the parameter '{text}'")
    raw, direction, kind, nullable, name, length = match.groups()
    return Parameter(name or kind, find_kind(kind), direction or "in", bool(raw), bool(nullable), length)


def parse_row(text: str, locks: str = "all") -> Function:
    match = ROW.fullmatch(text)
    if not match:
        raise ValueError("cannot read the row")
    off, result, row, listed, words, call = match.groups()
    locks = next((kind for kind in LOCKS if f"locks_{kind}" in words.split()), locks)
    flags = frozenset(words.split()) - {f"locks_{locks}"}
    if flags - FLAGS:
        raise ValueError(f"unknown flag '{min(flags - FLAGS)}'")
    texts = [part.strip() for part in listed.split(",") if part]
    parameters = tuple(parse_parameter(part) for part in texts if part != "...")
    if flags & {"bare", "tool"}:
        parameters = tuple(replace(p, raw=True) for p in parameters)
    name = row if row.startswith("MPIX_") else f"MPI_{row}"
    default_call = f"hy_{name.split('_', 1)[1].lower()}(...)"
    return Function(name, row, parameters, find_kind(result or "int").c_type, flags, call or default_call,
                    not off, "..." in texts, locks=locks)


def collective_forms(row: Function) -> list[Function]:
    info = Parameter("info", KINDS["info"], nullable=True)
    request = Parameter("request", KINDS["request"], "out")
    given = tuple(replace(p, raw=p.kind.handle != "comm") for p in row.parameters)
    enqueued = replace(row, name=f"MPIX_{row.row}_enqueue", parameters=given, call="hy_coll_enqueue(&call)",
                       locks="all")
    return [
        replace(row, parameters=given, call="hy_coll_run(&call)"),
        *[enqueued] * ("enqueue" in row.flags),
        replace(row, name=f"MPI_I{row.row.lower()}", parameters=(*given, request),
                call="hy_coll_start(&call, request)"),
        replace(row, name=f"{row.name}_init", parameters=(*given, info, request),
                call="hy_persistent_collective(&call, request)"),
    ]


def expand(row: Function) -> Iterator[Function]:
    for function in collective_forms(row) if "collective" in row.flags else [row]:
        yield function
        if any(p.kind.large_type for p in function.parameters):
            yield replace(function, name=f"{function.name}_c", large=True)


def read_chapter(path: Path) -> Chapter:
    chapter, locks = Chapter(path.stem), "all"
    for line in re.sub(r"\n +", " ", path.read_text()).splitlines():
        if line.startswith("include "):
            chapter.includes.append(line.split()[1])
        elif line.startswith("locks ") and line.split()[1] in LOCKS:
            locks = line.split()[1]
        elif line.strip() and not line.startswith("#"):
            try:
                chapter.functions += expand(parse_row(line.rstrip(), locks))
            except ValueError as error:
                raise SystemExit(f"{path}: {error}, in: {line}") from error
    return chapter


def read_chapters(folder: Path) -> list[Chapter]:
    return [read_chapter(path) for path in sorted(folder.glob("*.rows"))]


def read_constants(folder: Path) -> list[Constant]:
    return [Constant(*line.split("\t")) for line in (folder / "constants.tsv").read_text().splitlines()[1:]]
