"""SVG plots: every speed-up as a dot, and curves over size for the main cases."""
import math
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

from .report import LOSS, TITLES, names_in
from .results import HALYARD, Results, Row, mean_speedup, scored_groups, size_text, speedups

WIDTH, LEFT, RIGHT, TOP, BOTTOM, LANE = 760, 90, 110, 44, 46, 22
WIN_COLOUR, LOSS_COLOUR, GRID = "#0b69a3", "#d1301f", "#e4e7eb"
COLOURS = {
    HALYARD: WIN_COLOUR,
    "ompi-sm": "#e08e0b",
    "ompi-ucx": "#9c5a00",
    "mpich-ucx": "#3f9142",
    "mpich-ofi": "#8cc084",
    "intel": "#9446ed",
    "intel-avx2": "#e06bb0",
    "floor": "#7b8794",
}
CURVES = ("p2p/latency", "p2p/bandwidth", "coll/allreduce")


@dataclass
class Scale:
    """A logarithmic axis, from values to pixels."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return self.start + (self.end - self.start) * math.log(value / self.low) / math.log(
            self.high / self.low
        )

    def ticks(self, base: int, steps: tuple[int, ...] = (1,)) -> list[float]:
        values = (step * float(base) ** power for power in range(-12, 32) for step in steps)
        return [value for value in values if self.low <= value <= self.high]


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return f"<text x='{x:.0f}' y='{y:.0f}' text-anchor='{anchor}' style='{style}'>{escape(words)}</text>"


def line(points: list[tuple[float, float]], colour: str, width: float = 1, dashed: bool = False) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    dashes = " stroke-dasharray='4'" if dashed else ""
    return f"<polyline points='{path}' fill='none' stroke='{colour}' stroke-width='{width}'{dashes}/>"


def document(title: str, x_label: str, height: int, shapes: list[str]) -> str:
    return "\n".join(
        [
            f"<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' "
            f"viewBox='0 0 {WIDTH} {height}' "
            "font-family='sans-serif' font-size='12' fill='#1f2933'>",
            "<rect width='100%' height='100%' fill='#fff'/>",
            text(12, 22, title, style="font-size:15px;font-weight:bold"),
            *shapes,
            text((LEFT + WIDTH - RIGHT) / 2, height - 8, x_label, "middle"),
            "</svg>\n",
        ]
    )


def speedup_plot(title: str, rows: list[Row]) -> str:
    families = scored_groups(rows)
    bottom, scores = TOP + LANE * len(families), speedups(rows)
    x = Scale(min(0.5, *scores) / 1.1, max(4, *scores) * 1.1, LEFT, WIDTH - RIGHT)
    shapes = [text(WIDTH - 12, TOP - 4, "geometric mean", "end")]
    for tick in x.ticks(10, (1, 2, 5) if x.high / x.low < 1e4 else (1,)):
        shapes += [
            line([(x(tick), TOP), (x(tick), bottom)], "#52606d" if tick == 1 else GRID),
            text(x(tick), bottom + 16, f"{tick:g}x", "middle"),
        ]
    for lane, (family, members) in enumerate(families.items()):
        y, mean = TOP + LANE * (lane + 0.5), mean_speedup(members)
        shapes += [
            f"<circle cx='{x(score):.1f}' cy='{y + (i * 7 % 11 - 5):.0f}' r='2.5' fill-opacity='0.55' "
            f"fill='{LOSS_COLOUR if score < LOSS else WIN_COLOUR}'/>"
            for i, score in enumerate(speedups(members))
        ]
        shapes += [
            text(LEFT - 8, y + 4, family, "end"),
            line([(x(mean), y - 9), (x(mean), y + 9)], "#1f2933", 2),
            text(WIDTH - 12, y + 4, f"{mean:.2f}x", "end"),
        ]
    return document(
        title, "Speed-up over the fastest peer; a dot is one case at one size", bottom + BOTTOM, shapes
    )


def curve_plot(title: str, rows: list[Row]) -> str:
    as_rate = "bandwidth" in rows[0].case
    series = {
        name: [
            (row.bytes, row.bytes / row.times[name] if as_rate else row.times[name])
            for row in rows
            if name in row.times
        ]
        for name in names_in(rows)
    }
    series["floor"] = [(row.bytes, row.floor) for row in rows if row.floor]
    values, bottom = [value for points in series.values() for _, value in points], TOP + 300
    x = Scale(min(row.bytes for row in rows), max(row.bytes for row in rows), LEFT, WIDTH - RIGHT)
    y = Scale(min(values) / 1.3, max(values) * 1.3, bottom, TOP)
    shapes = []
    for tick in y.ticks(10, (1, 2, 5) if y.high / y.low < 100 else (1,)):
        shapes += [
            line([(LEFT, y(tick)), (WIDTH - RIGHT, y(tick))], GRID),
            text(LEFT - 8, y(tick) + 4, f"{tick:,g} {'MB/s' if as_rate else 'us'}", "end"),
        ]
    for tick in x.ticks(8):
        shapes += [
            line([(x(tick), TOP), (x(tick), bottom)], GRID),
            text(x(tick), bottom + 16, size_text(int(tick)), "middle"),
        ]
    for place, (name, points) in enumerate(item for item in series.items() if item[1]):
        key = [(WIDTH - RIGHT + 10.0, TOP + 18.0 * place + 6), (WIDTH - RIGHT + 28.0, TOP + 18.0 * place + 6)]
        shapes += [
            line(path, COLOURS[name], 3 if name == HALYARD else 1.5, name == "floor")
            for path in ([(x(size), y(value)) for size, value in sorted(points)], key)
        ]
        shapes.append(text(key[1][0] + 5, key[1][1] + 4, name))
    return document(title, "Bytes", bottom + BOTTOM, shapes)


def write(results: Results, folder: Path) -> None:
    for setup, rows in results.setups().items():
        if speedups(rows):
            (folder / f"{setup}-speedup.svg").write_text(speedup_plot(TITLES[setup], rows))
        for case in CURVES:
            points = [row for row in rows if row.case == case and row.times and row.bytes > 0]
            if len({row.bytes for row in points}) > 2:
                (folder / f"{setup}-{case.split('/')[1]}.svg").write_text(
                    curve_plot(f"{case}, {TITLES[setup]}", points)
                )
