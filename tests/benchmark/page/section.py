"""A part of the page, and what it adds to."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harness.case import Case
from harness.compiler import Compiler

from ..race import OLC, Result
from ..turns import Pace


@dataclass
class Measurements:
    compiler: Compiler
    pace: Pace
    blocks: dict[str, str] = field(default_factory=dict)  # Markdown, by the name of its marker
    files: dict[str, str] = field(default_factory=dict)  # by path from the repository's root
    failures: list[str] = field(default_factory=list)  # olc's own

    def checked(self, result: Result) -> Result:
        """Notes the failures of the engines whose names start with olc's."""
        for engine, failure in result.times.failures.items():
            if engine.startswith(OLC):
                self.failures.append(f"{result.case.name}: {failure}")
        return result


@dataclass(frozen=True)
class Section:
    cases: list[str]  # each as SUITE/NAME
    measure: Callable[[list[Case], Measurements], None]
