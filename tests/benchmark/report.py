"""Writes results as a Markdown table and an SVG chart."""

import math
import statistics
from html import escape

from .race import ENGINES, Result

COLOURS = "#2563eb", "#d97706", "#059669", "#9333ea"


def _thread_counts(results: list[Result]) -> list[int]:
    return sorted({result.threads for result in results})


def _threads(count: int) -> str:
    return f"{count} thread{'s' * (count != 1)}"


def row(result: Result) -> str:
    times = [f"{result.seconds[e] * 1e3:.4g}" if e in result.seconds else "-" for e in ENGINES]
    speedup = f"{result.speedup:.2f}" if result.speedup else "-"
    return f"| {' | '.join([result.case, str(result.threads), *times, speedup])} |"


def heading() -> str:
    names = ["Case", "Threads", *(f"{engine} (ms)" for engine in ENGINES), "Speed-up"]
    return f"| {' | '.join(names)} |\n|---|{'---:|' * (len(names) - 1)}"


def summary(results: list[Result]) -> str:
    """The mean and the least speed-up for each number of threads, and every failure."""
    lines = []
    for threads in _thread_counts(results):
        speedups = [r.speedup for r in results if r.threads == threads and r.speedup]
        if speedups:
            mean, losses = statistics.geometric_mean(speedups), sum(s < 1 for s in speedups)
            lines.append(
                f"- {_threads(threads)}: geometric mean {mean:.2f}, least {min(speedups):.2f},"
                f" slower in {losses} of {len(speedups)}."
            )
    for result in results:
        for engine, why in result.failures.items():
            lines.append(f"- {engine} fails on {result.case}, {_threads(result.threads)}: `{why}`")
    return "\n".join(lines)


def chart(results: list[Result]) -> str:
    """A bar for each speed-up. The scale is logarithmic, so losses point left and look as large."""
    counts, cases = _thread_counts(results), list(dict.fromkeys(r.case for r in results))
    logs = [math.log2(result.speedup) for result in results if result.speedup]
    low, high = math.floor(2 * min([-0.5, *logs])) / 2, math.ceil(2 * max([1, *logs])) / 2
    width, left, right, top, bar = 760, 230, 710, 64, 12
    pitch = bar * len(counts) + 8
    bottom = top + pitch * len(cases)

    def x(log: float) -> float:
        return round(left + (right - left) * (log - low) / (high - low), 1)

    def text(at: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{at:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'

    def box(at: float, y: float, length: float, series: int) -> str:
        fill = COLOURS[series % len(COLOURS)]
        return f'<rect x="{at:g}" y="{y:g}" width="{length:g}" height="{bar - 1}" fill="{fill}"/>'

    title = "Speed-up of olc over the fastest peer"
    parts = [f"<title>{title}</title>", '<rect width="100%" height="100%" fill="white"/>']
    parts.append(f'<text x="{left}" y="22" font-size="15" font-weight="bold">{title}</text>')
    for series, threads in enumerate(counts):
        key = left + 100 * series
        parts += [box(key, 36, bar, series), text(key + 18, 46, _threads(threads))]
    for tick in 0.125, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 8, 16, 32:
        if low <= math.log2(tick) <= high:
            at, stroke = x(math.log2(tick)), "#111" if tick == 1 else "#ddd"
            parts.append(f'<path d="M{at} {top - 4}V{bottom}" stroke="{stroke}"/>')
            parts.append(text(at, bottom + 16, f"{tick:g}x", "middle"))
    for position, case in enumerate(cases):
        parts.append(text(left - 40, top + pitch * position + pitch / 2, case, "end"))
    for result in results:
        series = counts.index(result.threads)
        y = top + pitch * cases.index(result.case) + bar * series
        if result.speedup is None:
            parts.append(text(x(0) + 4, y + 10, "no result"))
            continue
        start, end = sorted([x(0), x(math.log2(result.speedup))])
        parts += [
            box(start, y, end - start, series),
            text(end + 4, y + 10, f"{result.speedup:.2f}"),
        ]
    size = f'width="{width}" height="{bottom + 28}" viewBox="0 0 {width} {bottom + 28}"'
    font = 'font-family="sans-serif" font-size="11"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *parts, "</svg>\n"]
    )
