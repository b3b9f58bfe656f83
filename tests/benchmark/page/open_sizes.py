"""Models whose sizes are left open in every engine, and what that costs olc."""

from harness.case import Case
from suites import apps

from ..engines import Setup
from ..race import OLC, Race
from ..tables import RACE_COLUMNS, Table, race_cells, ratio
from .section import Measurements

CASES = ["models/minilm", "models/ocr_recognize", "models/smollm2_decode"]
CASES += [f"apps/{name}" for name in apps.RECIPES]
PINNED = f"{OLC}, pinned"


def measure(cases: list[Case], found: Measurements) -> None:
    table = Table("Model", *RACE_COLUMNS, "olc's time, open over pinned")
    for case in cases:
        with Race(case, found.pace) as race:
            loads = race.olc_and_peers(found.compiler, Setup(open_sizes=True))
            loads[PINNED] = race.olc(race.pinned(found.compiler))
            result = found.checked(race.run(loads))
        table.add(case.name, *race_cells(result), ratio(result.times.ratio(OLC, PINNED)))
    found.blocks["open sizes"] = str(table)
