"""What the hardware allows: the times of bench/floor, which is plain C."""
import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Sequence

from .results import APP, FLOOR, Row
from .runner import Stopped, read_objects
from .setups import Setup

LINE = "line@8"
SHORTEST_STREAM = 1000  # below it, a stream's time is that of matching, which the floor does not do
# For cases with the whole name on the left, the pattern of bench/floor and the least size.
PAIR_PATTERNS = (
    (r"(p2p|threads)/(latency|nonblocking|persistent)|coll/i?(bcast|reduce)(_init)?|type/.*", "one-way", 0),
    (r"coll/i?(gather|scatter)v?(_init)?", "one-way/own", 0),
    (r"coll/i?(barrier|allreduce|reduce_scatter|neighbor).*", "exchange", 0),
    (r"coll/i?(allgather|alltoall).*", "exchange/own", 0),
    (r"(p2p|threads)/(bandwidth|rate).*|coll/i?(ex)?scan.*", "stream", SHORTEST_STREAM),
    (r"rma/(created|dynamic)/(put|get|accumulate)", "stream", 16 << 10),
    (r"p2p/bibandwidth", "two-streams", SHORTEST_STREAM),
    (r"rma/allocated/(put|get)", "copy", 16 << 10),
    (r"rma/allocated/accumulate", "sum", 16 << 10),
    (r"io/write_all/slabs", "write", 0),
    (r"io/read_all/slabs", "read", 0),
)
CROWDED_MEETINGS = r"coll/i?(barrier|all|reduce_scatter|neighbor).*"
# An application pattern's floor is the sum of the transfers that must follow one another in a step. Each has
# a pattern, a share of the case's size (0 for one word) and a number of times.
EXCHANGE, WITH_OWN, WORD = ("fresh-exchange", 1, 1), ("fresh-exchange/own", 1 / 2, 1), ("exchange", 0, 1)
APP_TRANSFERS: dict[str, tuple[tuple[str, float, int], ...]] = {
    "shift|swap|halo_26|many_requests|reshape|graph|pipelined|norms|field_sum|user_op": (EXCHANGE,),
    "indexed_once|struct_once|panel_packed|columns": (EXCHANGE,),
    "migrate|sparse_consensus|sparse_counted|fenced_puts": (WORD, EXCHANGE),
    "krylov": (EXCHANGE, WORD, WORD),
    "multigrid": tuple(("fresh-exchange", 1 / 4**level, 2 if level else 1) for level in range(5)),
    "fft_packed|fft_typed": (WITH_OWN,),
    "redistribute|replicate": (WORD, WITH_OWN),
    "objects|task_farm|wavefront": (("fresh-relay", 1, 1),),
    "panel|announce|panel_typed|panel_sum": (("fresh-broadcast", 1, 1),),
    "collect": (("fresh-broadcast", 1 / 2, 1),),
}
# With more ranks, bench/floor still has pairs, which stand only for patterns with one neighbour at a time.
CROWDED_APPS = "shift|swap|migrate|objects|indexed_once|struct_once|panel_packed|columns"


def pattern_for(row: Row, ranks: int, over_ucx: bool = False) -> Optional[str]:
    case = row.case.removesuffix("/touch")
    options = row.case.removeprefix(case) + "/ucx" * over_ucx
    if over_ucx and row.family == "rma":
        return None  # each access is also acknowledged
    if ranks > 2 and row.bytes <= 8 and re.fullmatch(CROWDED_MEETINGS, case):
        return "meeting@8"
    if ranks > 2 and case != "p2p/latency":
        return None
    for names, pattern, least in PAIR_PATTERNS:
        if re.fullmatch(names, case) and (row.bytes >= least or over_ucx):
            return f"{pattern}{options}@{max(row.bytes, 8)}"
    return None


def terms_for(row: Row, ranks: int, over_ucx: bool = False) -> list[str]:
    """The patterns whose times add up to the row's floor."""
    if row.family != APP:
        return list(filter(None, [pattern_for(row, ranks, over_ucx)]))
    name = row.case.split("/")[1]
    if ranks > 2 and not re.fullmatch(CROWDED_APPS, name):
        return []
    return [
        f"{pattern}{'/ucx' * over_ucx}@{max(8, round(row.bytes * share))}"
        for names, transfers in APP_TRANSFERS.items()
        if re.fullmatch(names, name)
        for pattern, share, times in transfers
        for _ in range(times)
    ]


@dataclass
class Floor:
    """Runs bench/floor. It only spins, so a busy machine can starve it, and then there is no figure."""

    program: Path
    patience: float

    def run(self, ranks: int, patterns: Sequence[str], environment: dict[str, str]) -> list[float]:
        command = [str(self.program), str(ranks), *patterns]
        with contextlib.suppress(Stopped):
            return [report["us"] for report in read_objects(command, environment, self.patience)]
        return []

    def distance(self) -> list[float]:
        """How long a cache line takes between the cores."""
        return self.run(2, [LINE], {})

    def measure(self, rows: list[Row], setup: Setup, environment: dict[str, str]) -> None:
        terms = [tuple(terms_for(row, setup.ranks, setup.over_tcp)) for row in rows]
        for patterns in dict.fromkeys(filter(None, terms)):
            if setup.crowded:
                times = self.distance() + self.run(setup.ranks, patterns, environment) + self.distance()
            else:  # UCX sleeps as it starts, which is when cores move
                start = ["one-way/ucx@8"] * setup.over_tcp
                times = self.run(2, [*start, LINE, *patterns, LINE], environment)[setup.over_tcp:]
            for row, wanted in zip(rows, terms):
                if len(times) == len(patterns) + 2 and wanted == patterns:
                    row.note_sample(FLOOR, sum(times[1:-1]), (times[0], times[-1]))
