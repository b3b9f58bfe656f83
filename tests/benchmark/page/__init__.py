"""Measures all that docs/performance.md and the README show, and writes it into them."""

import sys
import time
from pathlib import Path

from harness.arguments import ROOT
from harness.case import Case
from harness.compiler import Compiler
from suites import catalogue

from ..turns import Pace
from . import (
    compiling,
    contexts,
    flags,
    forests,
    machine,
    models,
    open_sizes,
    operators,
    start_up,
)
from .blocks import fill
from .section import Measurements, Section

PAGES = ("docs/performance.md", "README.md")
SECTIONS = (
    Section(models.CASES, models.measure),
    Section(open_sizes.CASES, open_sizes.measure),
    Section(contexts.CASES, contexts.measure),
    Section(forests.CASES, forests.measure),
    Section(flags.CASES, flags.measure),
    Section(compiling.CASES, compiling.measure),
    Section(start_up.CASES, start_up.measure),
    Section(operators.CASES, operators.measure),
)


def make_cases(patterns: list[str], root: Path) -> dict[str, Case]:
    """The cases that the page shows, or those of them that match `patterns`."""
    recipes = catalogue.select([name for section in SECTIONS for name in section.cases])
    if patterns:
        recipes = {name: recipes[name] for name in catalogue.select(patterns) if name in recipes}
    if not recipes:
        raise SystemExit("the page shows none of those cases")
    return catalogue.make(recipes, root)


def write(cases: dict[str, Case], compiler: Compiler, pace: Pace, output: Path) -> bool:
    """Writes the pages under `output`, and says whether olc ran every case correctly."""
    found = Measurements(compiler, pace)
    # Before the measurements, which take long enough for a checkout to change.
    found.blocks["machine"] = machine.describe(compiler.olc, sys.argv[1:])
    for section in SECTIONS:
        if chosen := [cases[name] for name in section.cases if name in cases]:
            start = time.perf_counter()
            section.measure(chosen, found)
            print(f"({time.perf_counter() - start:.0f} s)")
    filled = {name: fill((ROOT / name).read_text(), found.blocks) for name in PAGES}
    print()
    for name, text in (filled | found.files).items():
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        (output / name).write_text(text)
        print(f"wrote {output / name}")
    for failure in found.failures:
        print(f"olc fails on {failure}", file=sys.stderr)
    return not found.failures
