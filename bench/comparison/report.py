"""The tables. They are also Markdown."""
import statistics
from typing import Optional, Sequence

from .results import APP, HALYARD, Results, Row, mean_speedup, scored_groups, size_text, speedups
from .setups import CONTENDERS, SETUPS

LOSS, AIM, NEAR_FLOOR = 0.95, 2, 1.15
TITLES = {setup.name: setup.title for setup in SETUPS}


def table(lines: Sequence[Sequence[str]], words: Sequence[int] = (0,)) -> str:
    """The first line is the heading. The columns in `words` are set to the left."""
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    rule = ["-" * width if i in words else "-" * (width - 1) + ":" for i, width in enumerate(widths)]
    return "\n".join(
        "| "
        + " | ".join(
            cell.ljust(width) if i in words else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(line, widths))
        )
        + " |"
        for line in (lines[0], rule, *lines[1:])
    )


def number(value: Optional[float]) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def ratio(value: Optional[float]) -> str:
    return "" if value is None else f"{value:.2f}x"


def names_in(rows: list[Row]) -> list[str]:
    return [name for name in CONTENDERS if any(name in row.times or name in row.failures for row in rows)]


def details(rows: list[Row]) -> str:
    names = names_in(rows)
    lines = [["Case", "Size", *names, "Floor", "Over it", "Speed-up"]]
    for row in rows:
        times = [number(row.times[name]) if name in row.times else "-" for name in names]
        mark = "LOSS " if row.speedup is not None and row.speedup < LOSS else ""
        floor = [number(row.floor), ratio(row.over_floor)]
        lines.append([row.case, size_text(row.bytes), *times, *floor, mark + ratio(row.speedup)])
    return table(lines)


def summary(rows: list[Row]) -> str:
    heading = ["Family", "Cases", "Geometric mean", "Best", "Worst", "Worst case", f"Under {LOSS}x"]
    lines = [[*heading, "With a floor", "Mean over it"]]
    for family, members in scored_groups(rows).items():
        scores = speedups(members)
        worst = next(row for row in members if row.speedup == min(scores))
        floored = [row.over_floor for row in members if row.over_floor]
        lines.append(
            [
                family,
                str(len(scores)),
                ratio(mean_speedup(members)),
                ratio(max(scores)),
                ratio(min(scores)),
                f"{worst.case} {size_text(worst.bytes)}",
                str(sum(score < LOSS for score in scores)),
                str(len(floored)),
                ratio(statistics.geometric_mean(floored) if floored else None),
            ]
        )
    return table(lines, words=(0, 5))


def headline(results: Results) -> str:
    """Returns nothing if no application pattern has a score."""
    heading = ["Set-up", "Cases", "Geometric mean", "Median", f"Under {LOSS}x", f"Under {AIM}x"]
    lines = [[*heading, f"Of those, within {NEAR_FLOOR}x of a floor", "All families"]]
    for setup, rows in results.setups().items():
        groups = scored_groups(rows)
        if APP not in groups:
            continue
        scores = speedups(groups[APP])
        misses = [row for row in groups[APP] if row.speedup is not None and row.speedup < AIM]
        lines.append(
            [
                TITLES[setup],
                str(len(scores)),
                ratio(mean_speedup(groups[APP])),
                ratio(statistics.median(scores)),
                str(sum(score < LOSS for score in scores)),
                str(len(misses)),
                str(sum(row.over_floor is not None and row.over_floor <= NEAR_FLOOR for row in misses)),
                ratio(mean_speedup(groups["all"])),
            ]
        )
    title = "## Application patterns: speed-up over the fastest peer on each case"
    return f"{title}\n\n{table(lines)}" if lines[1:] else ""


def failures(rows: list[Row]) -> list[str]:
    cases: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        for name, reason in row.failures.items():
            cases.setdefault((name, reason), []).append(f"{row.case} {size_text(row.bytes)}")
    return [
        f"- {name}: {', '.join(some[:3])}{f' and {len(some) - 3} more' if len(some) > 3 else ''}: {reason}"
        for (name, reason), some in cases.items()
    ]


def halyard_failed(results: Results) -> bool:
    return any(not row.failures.get(HALYARD, "skipped").startswith("skipped") for row in results.rows)


def render(results: Results, losses_only: bool = False) -> str:
    parts = ["\n".join(f"- {name}: {value}" for name, value in results.facts.items())]
    for setup, rows in results.setups().items():
        shown = [row for row in rows if not losses_only or (row.speedup or 1) < LOSS]
        parts += [
            f"## {TITLES[setup]}: microseconds an operation",
            details(shown) if shown else "No losses.",
            "\n".join(failures(rows)),
        ]
    for setup, rows in results.setups().items():
        if speedups(rows):
            parts += [f"## {TITLES[setup]}: speed-up over the fastest peer on each case", summary(rows)]
    if results.resident_mb:
        parts += [
            "## Resident memory of a rank in an empty job",
            table([["MPI", "MB"], *([name, number(size)] for name, size in results.resident_mb.items())]),
        ]
    return "\n\n".join(part for part in (*parts, headline(results)) if part)
