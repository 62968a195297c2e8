"""What a comparison found, and its scores."""
import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Iterable, Optional

HALYARD, FLOOR = "halyard", "floor"
APP = "app"  # the family of application patterns
STARTUP = "startup"
# A job pays for these once, so they stay out of the mean of the families.
ONCE_A_JOB = (STARTUP, "comm")
# Turns differ by up to 3 times, where the two cores sometimes share a cache and sometimes do not.
OUT_OF_THE_RACE = 5
SAME_DISTANCE = 1.6


class Failure(Exception):
    """Ends the comparison with a message for the user."""


@dataclass
class Row:
    """One case at one size in one set-up. Times are microseconds for one operation."""

    setup: str
    case: str
    bytes: int
    times: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    floor: Optional[float] = None
    # For each turn: the time, then how long a cache line took between the cores before and after it.
    samples: dict[str, list[list[float]]] = field(default_factory=dict)

    @property
    def family(self) -> str:
        return self.case.split("/")[0]

    @property
    def fastest_peer(self) -> Optional[str]:
        peers = [(time, name) for name, time in self.times.items() if name != HALYARD]
        return min(peers)[1] if peers else None

    @property
    def speedup(self) -> Optional[float]:
        peer = self.fastest_peer
        return self.times[peer] / self.times[HALYARD] if peer and HALYARD in self.times else None

    @property
    def over_floor(self) -> Optional[float]:
        return self.times[HALYARD] / self.floor if self.floor and HALYARD in self.times else None

    def in_race(self, name: str) -> bool:
        """A peer that is far behind another peer cannot decide the score, so its first turn is its last."""
        peer = self.fastest_peer
        if name == HALYARD or peer is None or name not in self.times:
            return name not in self.failures
        return self.times[name] < OUT_OF_THE_RACE * self.times[peer]

    def comparable(self, name: str, distance: Optional[float]) -> list[float]:
        """The times that were taken with the cores that far apart."""
        return [
            time
            for time, *distances in self.samples.get(name, [])
            if distance is None
            or all(1 / SAME_DISTANCE < each / distance < SAME_DISTANCE for each in distances)
        ]

    def note_sample(self, name: str, microseconds: float, distances: Iterable[float] = ()) -> None:
        self.samples.setdefault(name, []).append([microseconds, *distances])

    def note_failure(self, name: str, reason: str) -> None:
        self.failures[name] = reason
        self.samples.pop(name, None)

    def settle(self, usual: Optional[float]) -> None:
        """Counts the turns at the usual distance, or else at one that all who are in the race have met."""
        self.settle_at(usual)
        rivals = [name for name in self.times if self.in_race(name)]
        met = [each for name in rivals for turn in self.samples[name] for each in turn[1:]]
        for distance in [usual, *met]:
            if all(self.comparable(name, distance) for name in rivals):
                self.settle_at(distance)
                return

    def settle_at(self, distance: Optional[float]) -> None:
        """An MPI's time is its best comparable turn, or else its best. A floor must be comparable."""
        self.times = {
            name: min(self.comparable(name, distance) or self.comparable(name, None)) for name in self.samples
        }
        self.times.pop(FLOOR, None)
        self.floor = min(self.comparable(FLOOR, distance), default=None)


@dataclass
class Results:
    facts: dict[str, str]
    rows: list[Row]
    resident_mb: dict[str, float] = field(default_factory=dict)

    def setups(self) -> dict[str, list[Row]]:
        return group(self.rows, "setup")

    def settle(self) -> Optional[float]:
        """Counts the turns taken at the usual distance between the cores, and returns that."""
        seen = [
            each for row in self.rows for turns in row.samples.values() for turn in turns for each in turn[1:]
        ]
        usual = statistics.median_low(seen) if seen else None
        for row in self.rows:
            row.settle(usual)
        return usual

    def save(self, path: Path) -> None:
        rows = [
            {**asdict(row), "fastest_peer": row.fastest_peer, "speedup": row.speedup} for row in self.rows
        ]
        path.write_text(json.dumps({**asdict(self), "rows": rows}, indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            data = json.loads(path.read_text(encoding="utf-8-sig"))
            rows = [
                Row(**{name: row[name] for name in Row.__dataclass_fields__ if name in row})
                for row in data["rows"]
            ]
            return Results(data["facts"], rows, data["resident_mb"])
        except (ValueError, KeyError, TypeError) as error:
            raise Failure(f"{path} is not a file that --json wrote ({error!r})") from error


def group(rows: Iterable[Row], attribute: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(getattr(row, attribute), []).append(row)
    return groups


def speedups(rows: Iterable[Row]) -> list[float]:
    return [row.speedup for row in rows if row.speedup is not None]


def mean_speedup(rows: Iterable[Row]) -> float:
    """Each family weighs the same, however many cases it has."""
    families = filter(None, map(speedups, group(rows, "family").values()))
    return statistics.geometric_mean(map(statistics.geometric_mean, families))


def scored_groups(rows: list[Row]) -> dict[str, list[Row]]:
    """The families that have a score, and last all that count for the mean."""
    groups = {**group(rows, "family"), "all": [row for row in rows if row.family not in ONCE_A_JOB]}
    return {name: members for name, members in groups.items() if speedups(members)}


def size_text(size: int) -> str:
    for shift, unit in ((20, "M"), (10, "K")):
        if size > 0 and size % (1 << shift) == 0:
            return f"{size >> shift}{unit}"
    return str(size)
