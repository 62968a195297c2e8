"""The command line, and the order of the runs."""
import argparse
import functools
import json
import math
import os
import platform
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, Iterable

from . import build, floors, plots, report
from .results import APP, FLOOR, STARTUP, Failure, Results, Row
from .runner import Progress, Runner
from .setups import CONTENDERS, PACKAGES, SETUPS, Setup, launch, loopback, takes_part

# The MPIs take turns after this many rows, so that a drifting machine treats them alike.
BATCH = 110
MAKE_UP_TURNS = 3


def some_of(choices: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        words = text.lower().replace(",", " ").split()
        if not words or set(words) - set(choices):
            raise argparse.ArgumentTypeError(f"{text!r} is not a list from {','.join(choices)}")
        return [choice for choice in choices if choice in words]

    return parse


def positive(text: str) -> float:
    if not 0 < float(text) <= 3600:
        raise argparse.ArgumentTypeError(f"{text} is not above 0 and up to 3600")
    return float(text)


def parse_arguments() -> argparse.Namespace:
    setups = [setup.name for setup in SETUPS]
    parser = argparse.ArgumentParser(
        prog="bench/compare",
        description="Runs halyard-bench under Halyard, Open MPI, "
        "MPICH and Intel MPI on two cores, and scores each case against its fastest peer.",
    )
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        metavar="CASE",
        help=f"as halyard-bench takes them, or {STARTUP} (default: the whole list)",
    )
    add("-s", "--sizes", help="sizes in place of the list's, such as 8,48K or 8:4M")
    add("--seed", default="1", metavar="N", help="draws the app cases' sizes (default: %(default)s)")
    add("--setups", type=some_of(setups), default=setups, help=f"some of {','.join(setups)}")
    add("--mpis", type=some_of(CONTENDERS), default=list(CONTENDERS), help=f"some of {','.join(CONTENDERS)}")
    add("-d", "--device", action="store_true", help="put the buffers in GPU memory")
    add("--first-only", action="store_true", help="with --device: on the first rank only")
    add(
        "-t",
        "--time",
        type=positive,
        default=0.015,
        help="seconds for each measurement (default: %(default)s)",
    )
    add(
        "--turns",
        type=int,
        choices=range(1, 100),
        metavar="N",
        default=2,
        help="runs of each; the best counts (default: 2)",
    )
    add(
        "--minutes",
        type=positive,
        help="after so many, start no more repeats; the first turn always finishes (default: no limit)",
    )
    add("--no-floors", action="store_true", help="do not run bench/floor's patterns")
    add(
        "--patience",
        type=positive,
        default=15,
        help="seconds of silence that count as a hang (default: %(default)s)",
    )
    add(
        "--halyard",
        type=Path,
        metavar="PREFIX",
        help="an installed or built Halyard (default: build this checkout)",
    )
    add(
        "--peers",
        type=Path,
        metavar="DIR",
        help="holds ompi/, mpich/ and impi/; micromamba installs those that are "
        "missing (default: the work folder)",
    )
    add(
        "--work",
        type=Path,
        metavar="DIR",
        default=build.ROOT / "build-compare",
        help="for the programs that it builds",
    )
    add("--losses", action="store_true", help="list only the cases that Halyard loses")
    add("--json", type=Path, metavar="FILE", help="also write the results as JSON")
    add("--plots", type=Path, metavar="DIR", help="also write SVG plots")
    add("--load", type=Path, metavar="FILE", help="run nothing, and report what --json wrote")
    return parser.parse_intermixed_args()


def two_cores() -> list[int]:
    """The first allowed CPU, and the next that is not a thread of the same core."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    if len(cores) < 2:
        raise Failure("the comparison needs two cores")
    return list(cores.values())[:2]


def list_rows(setup: Setup, program: Path, arguments: argparse.Namespace) -> list[Row]:
    """A set-up's own limits apply to whatever the user leaves open."""
    patterns = [case for case in arguments.cases or setup.cases if case != STARTUP]
    rows = []
    if patterns:
        sizes = ["--sizes", arguments.sizes] if arguments.sizes else []
        listed = subprocess.run(
            [program, "--list", "--json", "--seed", arguments.seed, *sizes, "--", *patterns],
            capture_output=True,
            text=True,
        )
        if listed.returncode != 0:
            raise Failure(listed.stderr.strip())
        points = dict.fromkeys(
            (point["case"], point["bytes"]) for point in map(json.loads, listed.stdout.splitlines())
        )
        chosen = bool(sizes) or any("@" in pattern for pattern in patterns)
        rows = [Row(setup.name, case, size) for case, size in points]
        rows = [row for row in rows if chosen or row.family == APP or row.bytes <= setup.largest]
    return rows + [Row(setup.name, STARTUP, 0)] * (not arguments.cases or STARTUP in arguments.cases)


def batches(rows: list[Row], setup: Setup) -> list[list[Row]]:
    """Threaded cases need a job to themselves. A crowded job is slow to start, so it takes all the rest."""
    apps, threads = ([row for row in rows if row.family == family] for family in (APP, "threads"))
    plain = [row for row in rows if row.family not in (APP, "threads")]
    length = len(rows) + 1 if setup.crowded else BATCH
    parts = [plain[start:][:length] for start in range(0, len(plain), length)]
    return [part for part in (apps, *parts, threads) if part]


def describe(prefixes: dict[str, Path], arguments: argparse.Namespace) -> dict[str, str]:
    models = [
        line.split(":")[1].strip()
        for line in Path("/proc/cpuinfo").read_text().splitlines()
        if "model name" in line
    ]
    memory = "host" if not arguments.device else "device and host" if arguments.first_only else "device"
    facts = {
        "machine": f"{models[0] if models else platform.machine()}, {os.cpu_count()} CPUs, "
        f"Linux {platform.release()}",
        "method": f"{memory} memory, median of {arguments.time:g} s, "
        f"best of {arguments.turns} turns, seed {arguments.seed}",
    }
    for folder, prefix in prefixes.items():
        records = [
            record
            for spec in PACKAGES[folder].conda
            for record in prefix.glob(f"conda-meta/{spec.split('=')[0]}-[0-9]*.json")
        ]
        if records:
            facts[folder] = ", ".join(" ".join(record.name.split("-")[:2]) for record in records)
    return facts


class Comparison:
    """The programs, built, and the rows to run in each set-up."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.work = arguments, arguments.work.resolve()
        folders = sorted({CONTENDERS[name] for name in arguments.mpis})
        self.prefixes = build.find_prefixes(set(folders), arguments.halyard, arguments.peers or self.work)
        self.programs = {folder: build.build_bench(folder, self.prefixes, self.work) for folder in folders}
        self.cpus = two_cores()
        self.names = {
            setup: [name for name in arguments.mpis if takes_part(name, setup, arguments.device)]
            for setup in SETUPS
            if setup.name in arguments.setups
        }
        self.rows = {
            setup: list_rows(setup, self.programs[folders[0]], arguments)
            for setup, names in self.names.items()
            if names
        }
        self.results = Results(
            describe(self.prefixes, arguments), [row for rows in self.rows.values() for row in rows]
        )

    @functools.cached_property
    def floor(self) -> floors.Floor:
        return floors.Floor(build.build_floor(self.work), self.arguments.patience)

    def measure_floors(self, setup: Setup, rows: list[Row]) -> None:
        if self.arguments.device or self.arguments.no_floors:
            return
        environment = loopback(setup, False)
        if setup.over_tcp and "ompi" in self.prefixes:  # so that all use one UCX
            environment["LD_LIBRARY_PATH"] = str(self.prefixes["ompi"] / "lib")
        self.floor.measure(rows, setup, environment)

    def runner(self, name: str, setup: Setup, progress: Progress) -> Runner:
        arguments = self.arguments
        device = "--device=first" if arguments.first_only else "--device"
        options = ["--time", str(arguments.time), "--seed", arguments.seed] + [device] * arguments.device
        options += ["--distance", "distance"] * (not setup.crowded and not arguments.device)

        def distance() -> list[float]:
            if not setup.crowded or arguments.device:
                return []
            return self.floor.distance()

        how = launch(name, setup, self.prefixes, self.cpus, arguments.device)
        return Runner(
            name,
            how,
            self.programs[CONTENDERS[name]],
            options,
            arguments.patience + 30 * arguments.time,
            progress,
            distance,
        )

    def take_turn(self, wanted: Callable[[Row, str], bool], progress: Progress, deadline: float) -> None:
        """The application patterns come first. All MPIs run a batch, or none does."""
        work = [(setup, batch) for setup, rows in self.rows.items() for batch in batches(rows, setup)]
        for setup, batch in sorted(work, key=lambda item: item[1][0].family != APP):
            if time.monotonic() > deadline:
                self.results.facts["time"] = f"repeats stopped after {self.arguments.minutes:g} minutes"
                return
            self.measure_floors(setup, [row for row in batch if wanted(row, FLOOR)])
            for name in self.names[setup]:
                self.runner(name, setup, progress).run(
                    [row for row in batch if wanted(row, name)], self.results
                )

    def count(self, wanted: Callable[[Row, str], bool]) -> int:
        return sum(
            wanted(row, name)
            for setup, rows in self.rows.items()
            for row in rows
            for name in self.names[setup]
        )

    def run(self) -> Results:
        os.sched_setaffinity(0, self.cpus)
        progress = Progress(self.arguments.turns * self.count(lambda row, name: True))
        deadline = time.monotonic() + 60 * (self.arguments.minutes or math.inf)
        for turn in range(self.arguments.turns):
            self.take_turn(lambda row, name: True, progress, deadline if turn else math.inf)
            distance = self.results.settle()

        def unlike(row: Row, name: str) -> bool:
            return name in row.samples and row.in_race(name) and not row.comparable(name, distance)

        for _ in range(MAKE_UP_TURNS):
            missing = self.count(unlike) + sum(unlike(row, FLOOR) for row in self.results.rows)
            if missing and time.monotonic() < deadline:
                print(f"compare: repeating {missing} measurements, because the cores moved", file=sys.stderr)
                self.take_turn(unlike, Progress(self.count(unlike)), deadline)
                distance = self.results.settle()
        if distance is not None:
            self.results.facts["cores"] = (
                f"a cache line takes {distance:g} us between them; "
                f"{self.count(unlike)} measurements had no turn at that distance"
            )
        return self.results


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Find out now, not after the run, whether the results can be kept.
        for folder in (arguments.plots, arguments.json and arguments.json.parent):
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
        results = Results.load(arguments.load) if arguments.load else Comparison(arguments).run()
        print(report.render(results, arguments.losses))
        if arguments.json:
            results.save(arguments.json)
        if arguments.plots:
            plots.write(results, arguments.plots)
    except (Failure, OSError) as error:
        print(f"compare: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return int(report.halyard_failed(results))
