"""What some flags of `olc compile` cost."""

from harness.case import Case

from ..race import OLC, Race
from ..tables import Table, milliseconds, ratio
from .section import Measurements

CPUS = ["--cpu sse4.2", "--cpu avx2", "--cpu avx512,avx2"]
FLAGS = {"resnet18": ["--no-winograd", *CPUS], "minilm": CPUS}
CASES = [f"models/{name}" for name in FLAGS]


def measure(cases: list[Case], found: Measurements) -> None:
    table = Table("Model", "Flags", "Time (ms)", "Over the default's", labels=2)
    for case in cases:
        with Race(case, found.pace) as race:
            default = race.pinned(found.compiler)
            loads = {OLC: race.olc(default)}
            for flags in FLAGS[case.name]:
                loads[f"{OLC} {flags}"] = race.olc(default.with_flags(*flags.split()))
            times = found.checked(race.run(loads)).times
        for flags in FLAGS[case.name]:
            engine = f"{OLC} {flags}"
            cells = [milliseconds(times, engine), ratio(times.ratio(engine, OLC))]
            table.add(case.name, f"`{flags}`", *cells)
    found.blocks["flags"] = str(table)
