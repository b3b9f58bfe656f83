"""Single operators."""

from dataclasses import replace

from harness.case import Case
from suites import operators

from ..engines import Setup
from ..race import Race
from ..tables import RACE_COLUMNS, Table, race_cells, summary
from .section import Measurements

CASES = [f"operators/{name}" for name in sorted(operators.RECIPES)]
SHORTER = 3  # The cases are many and their calls are short, so races and turns can be too.


def measure(cases: list[Case], found: Measurements) -> None:
    pace = found.pace
    pace = replace(pace, seconds=pace.seconds / SHORTER, turn_seconds=pace.turn_seconds / SHORTER)
    table = Table("Case", *RACE_COLUMNS)
    results = []
    for case in cases:
        with Race(case, pace) as race:
            results.append(found.checked(race.run(race.olc_and_peers(found.compiler, Setup()))))
        table.add(case.name, *race_cells(results[-1]))
    found.blocks["operators"] = f"{table}\n\nOf these speed-ups, {summary(results)}."
