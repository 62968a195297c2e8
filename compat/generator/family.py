"""Reads the table of facts about one family of MPI libraries."""
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from kinds import HANDLES
from table import Constant, Function

HANDLE_KINDS = {c_type: kind for kind, c_type in HANDLES.items()}
TOPICS = {"absent", "alias", "f08", "fortran_calls", "handle_constants", "library", "object", "pointers",
          "sentinel", "synonym", "type_modules", "unsupported", "variable"}
LISTS = {
    "<handle>": ",".join(c_type[4:].lower() for c_type in HANDLES.values()),
    "<rank>": ",".join(["scalar", *(f"r{rank}" for rank in range(1, 16))]),
}


@dataclass(frozen=True)
class Fact:
    """A constant. A value is a number, or the name of the object whose address it is."""
    name: str
    c: str
    fortran: str

    @property
    def is_object(self) -> bool:
        return self.c[0].isalpha()

    @property
    def numbers(self) -> list[int]:
        """Its values in both languages, as C's int has them."""
        texts = dict.fromkeys(text for text in (self.c, self.fortran) if not text[0].isalpha())
        return [(int(text, 0) + 2**31) % 2**32 - 2**31 for text in texts]


@dataclass
class Family:
    name: str
    facts: list[Fact] = field(default_factory=list)
    topics: dict[str, list[list[str]]] = field(default_factory=lambda: {topic: [] for topic in TOPICS})

    def words(self, topic: str) -> list[str]:
        return [word for row in self.topics[topic] for word in row]

    def has_pointers_for(self, kind: str) -> bool:
        return kind in self.words("pointers")

    def has(self, function: Function) -> bool:
        return function.enabled and not any(fnmatchcase(function.name, name) for name in self.words("absent"))

    def handles(self, constants: list[Constant]) -> list[tuple[str, Fact]]:
        """The predefined handles that Halyard has too, each with its kind."""
        kinds = {c.name: HANDLE_KINDS[c.type] for c in constants if c.type in HANDLE_KINDS}
        return [(kinds[fact.name], fact) for fact in self.facts if fact.name in kinds]

    def synonyms(self, functions: list[Function]) -> dict[str, Function]:
        """The functions that the family also exports under another name, by that name."""
        known = {function.name: function for function in functions}
        return {other + end: known[start + end]
                for start, other, *ends in self.topics["synonym"] for end in ends}


def expand_braces(text: str) -> list[str]:
    innermost = re.search(r"\{([^{}]*)\}", text)
    if not innermost:
        return [text]
    start, end = text[:innermost.start()], text[innermost.end():]
    return list(dict.fromkeys(word for choice in innermost[1].split(",")
                              for word in expand_braces(start + choice + end)))


def read_family(path: Path) -> Family:
    family = Family(path.stem)
    for line in path.read_text().splitlines():
        for name, choices in LISTS.items():
            line = line.replace(name, f"{{{choices}}}")
        head, *words = line.split() or ["#"]
        if head in TOPICS:
            family.topics[head].append([word for pattern in words for word in expand_braces(pattern)])
        elif head.isupper() and len(words) in (1, 2):
            family.facts.append(Fact(head, words[0], words[-1]))
        elif not head.startswith("#"):
            raise SystemExit(f"{path}: cannot read the row: {line}")
    return family
