"""Times two builds of olc, or two sets of flags, against each other to find regressions."""

import math
import statistics
from dataclasses import dataclass, field

from harness.case import Case
from harness.compiler import Compiler

from .engines import Setup
from .race import Race
from .tables import NONE, Table, number
from .turns import Pace

OLD = "old"
NEW = "new"
# Where its memory happens to lie can make one process a few percent faster than the next. So each
# heat has new processes, and a case that seems to have slowed down gets more heats.
HEATS = 3
HEATS_IF_SLOWER = 9


@dataclass(frozen=True)
class Comparison:
    old: Compiler
    new: Compiler
    setup: Setup
    pace: Pace  # of one heat
    limit: float  # the greatest ratio that passes


@dataclass
class Rounds:
    old: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)

    @property
    def ratios(self) -> list[float]:
        return sorted(new / old for old, new in zip(self.old, self.new, strict=True))

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def middle_half(self) -> str:
        ratios = self.ratios
        quarter = len(ratios) // 4
        return f"{ratios[quarter]:.3f} to {ratios[-1 - quarter]:.3f}"


def compare(cases: list[Case], comparison: Comparison) -> bool:
    """Prints a table, and says whether every case is within the limit."""
    table = Table("Case", "Old (ms)", "New (ms)", "New over old", "Middle half", "Rounds")
    ratios: dict[str, float] = {}
    for case in cases:
        rounds = _measure(case, comparison)
        if rounds is None:
            table.add(case.name, NONE, NONE, "fails", NONE, NONE)
            continue
        ratios[case.name] = rounds.ratio
        times = [number(1e3 * statistics.median(side)) for side in (rounds.old, rounds.new)]
        spread = [rounds.middle_half, str(len(rounds.old))]
        table.add(case.name, *times, f"{rounds.ratio:.3f}", *spread)

    if ratios:
        print(f"\nThe geometric mean is {statistics.geometric_mean(ratios.values()):.3f}.")
    faulty = [case.name for case in cases if ratios.get(case.name, math.inf) > comparison.limit]
    print(f"Over {comparison.limit:g}, or failing: {', '.join(faulty) or 'none'}.")
    return not faulty


def _measure(case: Case, comparison: Comparison) -> Rounds | None:
    rounds = Rounds()
    setup = comparison.setup
    with Race(case, comparison.pace) as race:
        loads = {
            name: race.olc(compiler if setup.open_sizes else race.pinned(compiler), setup.threads)
            for name, compiler in {OLD: comparison.old, NEW: comparison.new}.items()
        }
        for heat in range(HEATS_IF_SLOWER):
            if heat == HEATS and rounds.ratio <= comparison.limit:
                break
            times = race.run(loads).times
            if times.failures:
                return None
            rounds.old += times.rounds[OLD]
            rounds.new += times.rounds[NEW]
    return rounds
