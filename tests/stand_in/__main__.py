"""Runs libraries on ONNX Runtime and on olc, compares their results, and prints the speed-ups."""

import argparse
import subprocess
import sys
from pathlib import Path

from harness import arguments

from .measures import generation, pipeline, spark, start
from .programs import PROGRAMS
from .race import race

MEASURES = {"start": start, "generation": generation, "pipeline": pipeline, "spark": spark}


def measure(name: str, cases: Path) -> None:
    if models := [f"models/{model}" for model in MEASURES[name].MODELS]:
        suites = arguments.ROOT / "tests/suites/run"
        subprocess.run([suites, "--only-make", "--cases", cases, *models], check=True)
    MEASURES[name].measure(cases / "models")


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/stand_in/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="LIBRARY", help=", ".join(PROGRAMS))
    parser.add_argument("--small", action="store_true", help="only those with no large download")
    parser.add_argument("--turns", type=int, default=5, help="timed turns of each, after the first")
    parser.add_argument("--measure", choices=MEASURES, help="take this measurement instead")
    arguments.add_cases_folder(parser)
    flags = parser.parse_args()
    if flags.measure:
        measure(flags.measure, flags.cases)
        return 0
    if unknown := [name for name in flags.names if name not in PROGRAMS]:
        parser.error(f"there is no library {unknown[0]}: choose from {', '.join(PROGRAMS)}")
    names = [name for name in flags.names or PROGRAMS if PROGRAMS[name].is_small or not flags.small]
    print("| Library | Results | ONNX Runtime, ms | olc, ms | Speed-up |\n|---|---|--:|--:|--:|")
    passed = sum(race(name, max(flags.turns, 1)) for name in names)
    print(f"{passed} passed, {len(names) - passed} failed")
    return int(passed < len(names))


if __name__ == "__main__":
    sys.exit(main())
