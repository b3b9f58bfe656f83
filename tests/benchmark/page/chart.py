"""Draws speed-ups as an SVG chart."""

import math
from dataclasses import dataclass
from html import escape

TITLE = "Speed-up of olc over the fastest peer"
COLOURS = ("#2563eb", "#d97706")
TICKS = (0.125, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 8, 16, 32, 64)

# In pixels.
WIDTH = 760
LEFT = 150
RIGHT = 710
TOP = 64
BAR = 12
GAP = 8
KEY_PITCH = 120


@dataclass(frozen=True)
class Scale:
    """It is logarithmic, so a loss points left, and looks as large as the same gain."""

    least: float
    greatest: float

    def x(self, speedup: float) -> float:
        share = math.log(speedup / self.least) / math.log(self.greatest / self.least)
        return round(LEFT + (RIGHT - LEFT) * share, 1)


def chart(names: list[str], series: dict[str, list[float | None]]) -> str:
    """Each series has a speed-up, or none, for each name."""
    known = [speedup for speedups in series.values() for speedup in speedups if speedup]
    scale = Scale(min([0.7, *known]), max([2, *known]))
    pitch = BAR * len(series) + GAP
    bottom = TOP + pitch * len(names)

    parts = [
        f"<title>{TITLE}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-size="15" font-weight="bold">{TITLE}</text>',
        *_grid(scale, bottom),
    ]
    for row, name in enumerate(names):
        parts.append(_text(LEFT - GAP, TOP + pitch * row + pitch / 2, name, "end"))
    for number, (label, speedups) in enumerate(series.items()):
        key = LEFT + KEY_PITCH * number
        parts += [_box(key, 36, BAR, COLOURS[number]), _text(key + BAR + 6, 46, label)]
        for row, speedup in enumerate(speedups):
            parts += _bar(scale, TOP + pitch * row + BAR * number, speedup, COLOURS[number])
    height = bottom + 28
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    font = 'font-family="sans-serif" font-size="11"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, *parts, "</svg>\n"])


def _grid(scale: Scale, bottom: float) -> list[str]:
    parts = []
    for tick in TICKS:
        if scale.least <= tick <= scale.greatest:
            stroke = "#111" if tick == 1 else "#ddd"
            parts.append(f'<path d="M{scale.x(tick)} {TOP - 4}V{bottom}" stroke="{stroke}"/>')
            parts.append(_text(scale.x(tick), bottom + 16, f"{tick:g}x", "middle"))
    return parts


def _bar(scale: Scale, y: float, speedup: float | None, colour: str) -> list[str]:
    start, end = sorted([scale.x(1), scale.x(speedup or 1)])
    label = _text(end + 4, y + BAR - 2, f"{speedup:.2f}" if speedup else "no comparison")
    return [_box(start, y, end - start, colour), label]


def _box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{BAR - 1}" fill="{colour}"/>'


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'
