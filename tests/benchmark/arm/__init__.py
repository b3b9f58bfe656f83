"""Estimates how fast a model's hot loops run on Arm cores, none of which need be at hand.

The model runs under qemu-user, which counts how often each loop goes round. llvm-mca then simulates
the loops that do most of the multiply-adds. It knows a core's pipelines, and takes every load to hit.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.case import Case
from harness.compiler import Compiler
from harness.emulator import Emulator

from ..tables import NONE, Table, number
from . import simulator
from .profile import Loop, Profile, profile

# The share of a model's multiply-adds that its hot loops do.
HOT_SHARE = 0.9
# The cores that can run each `--cpu`, as llvm-mca names them.
CORES = {
    "neon": ("cortex-a55", "neoverse-n1", "neoverse-v1"),
    "neon-dot": ("cortex-a55", "neoverse-n1", "neoverse-v1"),
    "neon-i8mm": ("neoverse-v1",),
    "sve256": ("neoverse-v1",),
    "sve512": ("a64fx",),
}


@dataclass(frozen=True)
class Request:
    cpus: list[str]
    is_open: bool
    lists_loops: bool


@dataclass(frozen=True)
class Estimate:
    hot: list[Loop]
    total: int  # the model's multiply-adds
    cycles: dict[str, list[float]]  # by core, for one iteration of each hot loop

    def rate(self, core: str) -> float | None:
        """Multiply-adds a cycle, over all the iterations of the hot loops."""
        if core not in self.cycles or not self.hot:
            return None
        each = zip(self.hot, self.cycles[core], strict=True)
        time = sum(loop.iterations * cycles for loop, cycles in each)
        return sum(loop.work for loop in self.hot) / time


def hottest(found: Profile) -> list[Loop]:
    hot = []
    left = HOT_SHARE * found.multiply_adds
    for loop in sorted(found.loops, key=lambda loop: -loop.work):
        if left <= 0 or not loop.work:
            break
        hot.append(loop)
        left -= loop.work
    return hot


def estimate(case: Case, compiler: Compiler, cpu: str) -> Estimate:
    """For the sizes of the case's first data set, whose outputs must be right."""
    emulator = Emulator.build(cpu)
    data_set = case.data_set(0)
    with tempfile.TemporaryDirectory() as folder:
        library = emulator.compile(compiler, case.model, Path(folder))
        found = profile(emulator, library, data_set)
    if problem := case.mismatch(found.outputs, data_set.outputs):
        raise SystemExit(f"{case.name} is wrong for {cpu}: {problem}")
    hot = hottest(found)
    cycles = {core: simulator.cycles([loop.body for loop in hot], core) for core in CORES[cpu]}
    return Estimate(hot, found.multiply_adds, cycles)


def report(cases: list[Case], compiler: Compiler, request: Request) -> bool:
    """Prints a table of multiply-adds a cycle, and says whether no hot loop spills."""
    cores = list(dict.fromkeys(core for cpu in request.cpus for core in CORES[cpu]))
    simulator.find()
    table = Table("Model", "`--cpu`", "Hot loops", "Their share", "That spill", *cores, labels=2)
    results = []
    for case in cases:
        sized = compiler if request.is_open else compiler.pinned_to(case.data_set(0).inputs)
        for cpu in request.cpus:
            result = estimate(case, sized, cpu)
            share = sum(loop.work for loop in result.hot) / max(result.total, 1)
            spilling = sum(loop.spills for loop in result.hot)
            counts = [str(len(result.hot)), f"{share:.0%}", str(spilling)]
            rates = [number(result.rate(core)) for core in cores]
            table.add(case.name, f"`{cpu}`", *counts, *rates)
            results.append(result)
    if request.lists_loops:
        for result in results:
            _list_loops(result)
    return not any(loop.spills for result in results for loop in result.hot)


def _list_loops(result: Estimate) -> None:
    table = Table("Loop", "Share", "Instructions", "Multiply-adds", "Spills", *result.cycles)
    for position, loop in enumerate(result.hot):
        sizes = [f"{loop.work / result.total:.1%}", str(len(loop.body)), str(loop.multiply_adds)]
        rates = [number(loop.multiply_adds / each[position]) for each in result.cycles.values()]
        table.add(loop.name, *sizes, "yes" if loop.spills else NONE, *rates)
