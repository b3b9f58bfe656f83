"""Writes results as Markdown."""

import math
import statistics

from .engines import WRONG
from .race import OLC, PEERS, Result
from .turns import Times

NONE = "-"
RACE_COLUMNS = (*(f"{engine} (ms)" for engine in (OLC, *PEERS)), "Speed-up")


class Table:
    """Also prints each row as it is added, to show progress. The first columns hold labels."""

    def __init__(self, *columns: str, labels: int = 1) -> None:
        self._lines: list[str] = []
        print()
        self.add(*columns)
        self._add_line("|" + "---|" * labels + "---:|" * (len(columns) - labels))

    def add(self, *cells: str) -> None:
        self._add_line(f"| {' | '.join(cells)} |")

    def _add_line(self, line: str) -> None:
        self._lines.append(line)
        print(line, flush=True)

    def __str__(self) -> str:
        return "\n".join(self._lines)


def number(value: float | None) -> str:
    """With three significant digits, or all those before the point."""
    if not value:
        return NONE
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def ratio(value: float | None) -> str:
    return f"{value:.2f}" if value else NONE


def milliseconds(times: Times, engine: str) -> str:
    if engine in times.failures:
        return "wrong" if times.failures[engine].startswith(WRONG) else "fails"
    seconds = times.median(engine)
    return number(seconds and 1e3 * seconds)


def race_cells(result: Result) -> list[str]:
    """The cells under `RACE_COLUMNS`."""
    times = [milliseconds(result.times, engine) for engine in (OLC, *PEERS)]
    return [*times, ratio(result.speedup)]


def speedups(results: list[Result]) -> list[float]:
    return [result.speedup for result in results if result.speedup]


def summary(results: list[Result]) -> str:
    known = speedups(results)
    if not known:
        return "no case has a speed-up"
    mean = statistics.geometric_mean(known)
    losses = sum(speedup < 1 for speedup in known)
    return f"the geometric mean is {mean:.2f}, and olc is the slower in {losses} of {len(known)}"
