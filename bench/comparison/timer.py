"""bench/time-in-mpi: preloads bench/timer into a job, and adds up its logs."""
import argparse
import array
import bisect
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Sequence

from . import build
from .report import number, table
from .results import Failure


@dataclass
class Log:
    """One rank's calls, in order. Times are nanoseconds."""

    calls: Sequence[str]
    entered: Sequence[int]
    left: Sequence[int]
    clock_cost: int = 0

    @staticmethod
    def read(path: Path) -> "Log":
        heading, records = path.read_bytes().split(b"\n", 1)
        cost, *names = heading.decode().split()
        words = array.array("q", records)
        return Log([names[call] for call in words[::3]], words[1::3], words[2::3], int(cost))

    def absence(self, start: int, end: int) -> int:
        """How long this rank was outside MPI after `start`, in stretches that were over by `end`."""
        first, last = bisect.bisect_right(self.entered, start), bisect.bisect_right(self.entered, end)
        return sum(self.entered[i] - max(start, self.left[i - 1] if i else 0) for i in range(first, last))


@dataclass
class Cost:
    """Each is a mean over the ranks."""

    calls: float = 0
    seconds: float = 0
    waiting_seconds: float = 0


def add_up(logs: list[Log]) -> dict[str, Cost]:
    """A call waits while another rank computes, if that rank enters MPI before the call ends."""
    costs: dict[str, Cost] = defaultdict(Cost)
    for log in logs:
        others = [other for other in logs if other is not log]
        for call, start, end in zip(log.calls, log.entered, log.left):
            spent = max(0, end - start - log.clock_cost)
            waited = max((other.absence(start, end) for other in others), default=0)
            cost = costs[call]
            cost.calls += 1 / len(logs)
            cost.seconds += spent / 1e9 / len(logs)
            cost.waiting_seconds += min(spent, waited) / 1e9 / len(logs)
    return dict(sorted(costs.items(), key=lambda item: item[1].waiting_seconds - item[1].seconds))


def render(costs: dict[str, Cost]) -> str:
    total = Cost(*(sum(getattr(cost, name) for cost in costs.values()) for name in Cost.__dataclass_fields__))
    lines = [["Call", "Calls a rank", "In MPI (ms)", "Waiting (ms)", "The rest (ms)"]]
    for call, cost in {**costs, "all": total}.items():
        times = (cost.seconds, cost.waiting_seconds, cost.seconds - cost.waiting_seconds)
        lines.append([call, f"{cost.calls:,.0f}", *(number(1e3 * seconds) for seconds in times)])
    return table(lines)


def run(command: list[str], work: Path, large_counts: bool) -> list[Log]:
    flags = ["-shared", "-fPIC", "-ldl"] + ["-DNO_LARGE_COUNTS"] * (not large_counts)
    library = build.compile_c(work / f"timer-{int(large_counts)}.so", [build.BENCH / "timer/timer.c"], flags)
    with tempfile.TemporaryDirectory(prefix="time-in-mpi-") as folder:
        # The loader splits LD_PRELOAD at spaces and colons, which the checkout's path may have.
        link, logs = Path(folder, "timer.so"), Path(folder, "logs")
        link.symlink_to(library)
        logs.mkdir()
        preload = f"{link} {os.environ.get('LD_PRELOAD', '')}".strip()
        status = subprocess.call(
            command, env={**os.environ, "LD_PRELOAD": preload, "TIME_IN_MPI_FOLDER": str(logs)}
        )
        if status != 0:
            raise Failure(f"{command[0]} ended with status {status}")
        if not any(logs.iterdir()):
            raise Failure("no process on this host called MPI_Finalize through a shared library's C binding")
        return [Log.read(path) for path in logs.iterdir()]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="bench/time-in-mpi",
        description="Runs an MPI job on this host under any MPI, and reports its time in each call, "
        "with the time spent waiting for ranks that compute set apart.",
    )
    add = parser.add_argument
    add("--json", type=Path, metavar="FILE", help="also write the results as JSON")
    add("--work", type=Path, metavar="DIR", default=build.ROOT / "build-compare", help="for the library")
    add(
        "--no-large-counts",
        action="store_true",
        help="define no MPI_Send_c and the like, for a program that looks for them in an MPI that has none",
    )
    add("command", nargs=argparse.REMAINDER, help="such as: mpirun -n 2 ./app")
    arguments = parser.parse_args()
    command = arguments.command[arguments.command[:1] == ["--"] :]  # noqa: E203
    if not command:
        parser.error("it needs a command, such as: mpirun -n 2 ./app")
    try:
        costs = add_up(run(command, arguments.work.resolve(), not arguments.no_large_counts))
        print(render(costs))
        if arguments.json:
            arguments.json.write_text(json.dumps({call: asdict(cost) for call, cost in costs.items()}) + "\n")
    except (Failure, OSError) as error:
        print(f"time-in-mpi: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
