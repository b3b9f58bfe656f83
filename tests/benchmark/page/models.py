"""The published models, on one thread and on two: their tables, the chart and the headline."""

import statistics
import textwrap
from dataclasses import dataclass

from harness.case import Case
from suites.models import classical, language, networks, quantised

from ..engines import Setup
from ..race import OLC, Race, Result
from ..tables import RACE_COLUMNS, Table, milliseconds, race_cells, ratio, speedups, summary
from . import machine
from .chart import chart
from .section import Measurements

PAGE_WIDTH = 116


@dataclass(frozen=True)
class Group:
    """Models whose speed-ups are alike enough for a mean to say something."""

    block: str
    title: str
    names: list[str]


GROUPS = (
    Group("networks", "Networks in float32", [*networks.RECIPES]),
    Group("quantised", "Quantised and language models", [*quantised.RECIPES, *language.RECIPES]),
    Group("classical", "Classical models", [*classical.RECIPES]),
)
CASES = [f"models/{name}" for group in GROUPS for name in group.names]


@dataclass(frozen=True)
class Row:
    one_thread: Result
    two_threads: Result


def measure(cases: list[Case], found: Measurements) -> None:
    rows: dict[str, list[Row]] = {}
    for group in GROUPS:
        if members := [case for case in cases if case.name in group.names]:
            rows[group.title] = _measure_group(group, members, found)
    everything = [row for members in rows.values() for row in members]
    found.files["docs/models.svg"] = chart(
        [row.one_thread.case.name for row in everything],
        {
            "One thread": [row.one_thread.speedup for row in everything],
            "Two threads": [row.two_threads.speedup for row in everything],
        },
    )
    found.blocks["chart"] = "![The speed-up of each model](models.svg)"
    found.blocks["headline"] = _headline(rows)


def _measure_group(group: Group, cases: list[Case], found: Measurements) -> list[Row]:
    table = Table("Model", *RACE_COLUMNS, "Two threads: olc (ms)", "Speed-up")
    rows = []
    for case in cases:
        with Race(case, found.pace) as race:
            one = found.checked(race.run(race.olc_and_peers(found.compiler, Setup(threads=1))))
            two = found.checked(race.run(race.olc_and_peers(found.compiler, Setup(threads=2))))
        table.add(case.name, *race_cells(one), milliseconds(two.times, OLC), ratio(two.speedup))
        rows.append(Row(one, two))
    found.blocks[group.block] = (
        f"{table}\n\nOn one thread, {summary([row.one_thread for row in rows])}.\n"
        f"On two, {summary([row.two_threads for row in rows])}."
    )
    return rows


def _headline(rows: dict[str, list[Row]]) -> str:
    table = Table("Models", "Number", "Least", "Geometric mean", "Greatest")
    for title, members in rows.items():
        if known := speedups([row.one_thread for row in members]):
            figures = [min(known), statistics.geometric_mean(known), max(known)]
            table.add(title, str(len(known)), *map(ratio, figures))
    lead = (
        "These are olc's speed-ups over the faster of ONNX Runtime and OpenVINO, for the models"
        f" that either runs correctly, on one core ({machine.processor()})."
    )
    return f"{textwrap.fill(lead, PAGE_WIDTH)}\n\n{table}"
