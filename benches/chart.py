"""Draws four rows of the grid in docs/performance.md as an SVG bar chart.

python3 benches/chart.py < docs/performance.md > docs/performance.svg
"""

import re
import sys
from collections.abc import Iterable, Iterator
from html import escape

WORKLOADS = [f"grid, {us} µs on {workers} workers" for workers in (2, 16) for us in (0.5, 10)]
TIME = re.compile(r"([\d.]+) (ns|µs)")
NANOS = {"ns": 1, "µs": 1000}
WIDTH, LABELS, BARS, LINE = 720, 110, 520, 22

Times = dict[str, dict[str, float]]


def read(lines: Iterable[str]) -> Times:
    """The nanoseconds a key of each contender, by workload."""
    times: Times = {name: {} for name in WORKLOADS}
    contenders: list[str] = []
    for line in lines:
        name, *cells = (cell.strip() for cell in line.strip("|\n").split("|"))
        if name == "Workload":
            contenders = cells
        elif name in times:
            for contender, time in zip(contenders, map(TIME.match, cells), strict=True):
                if time:
                    times[name][contender] = float(time[1]) * NANOS[time[2]]
    if missing := [name for name, row in times.items() if not row]:
        sys.exit(f"chart.py: the input has no row for: {'; '.join(missing)}")
    return times


def text(x: float, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>'


def draw(times: Times) -> Iterator[str]:
    height = LINE * (2 + sum(len(contenders) + 2 for contenders in times.values()))
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        ' font-family="sans-serif" font-size="13" fill="#222">'
    )
    yield '<rect width="100%" height="100%" fill="#fff"/>'
    y = LINE
    yield text(10, y, "Time a key: shorter is better. Each workload has its own scale.")
    for name, contenders in times.items():
        y += 2 * LINE
        yield text(10, y, name, 'font-weight="bold"')
        for contender, nanos in sorted(contenders.items(), key=lambda item: item[1]):
            y += LINE
            length = BARS * nanos / max(contenders.values())
            colour = "#c8501e" if contender == "requeue" else "#9aa5b1"
            yield text(LABELS - 8, y, contender, 'text-anchor="end"')
            yield f'<rect x="{LABELS}" y="{y - 13}" width="{length:.0f}" height="16" fill="{colour}"/>'
            yield text(LABELS + length + 6, y, f"{nanos:,.0f} ns")
    yield "</svg>"


if __name__ == "__main__":
    with open(sys.stdin.fileno(), encoding="utf-8") as table:
        print("\n".join(draw(read(table))))
