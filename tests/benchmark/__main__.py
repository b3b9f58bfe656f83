"""Times olc beside ONNX Runtime and OpenVINO, and writes SUITE.md and SUITE.svg for each suite.

Run nothing else meanwhile. Making a model for the first time downloads it, and installs PyTorch.
OLC names another compiler than this checkout's, and OLC_CASES another folder for the cases.
"""

import argparse
import fnmatch
import os
import platform
import re
import shlex
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

from . import models, operators, report
from .cases import Case
from .engines import Setup
from .race import OLC, isolated, race

ROOT = Path(os.environ["OLC_CASES"])
SUITES = {"models": models, "operators": operators}


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    olc = subprocess.check_output([os.environ["OLC"], "--version"], text=True)
    return (
        f"{name[1] if name else platform.machine()}, {os.cpu_count()} logical CPUs. {olc.strip()},"
        f" ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}."
    )


def _make(suite: str, names: list[str]) -> None:
    SUITES[suite].make({name: Case(ROOT / suite / name) for name in names})


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(text)


def _options() -> tuple[argparse.Namespace, dict[str, list[str]]]:
    """The flags, and the names of the cases that they select in each suite."""
    parser = argparse.ArgumentParser("tests/benchmark/run", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=list(SUITES), help="suites, or globs like 'models/resnet*'")
    add("--threads", type=_positive, action="append", help="may be repeated (default: 1 and 2)")
    add("--dynamic", action="store_true", help="leave dimensions open in every engine")
    add("--avx2", action="store_true", help="hold olc and OpenVINO to AVX2")
    add("--flags", type=shlex.split, default=[], help="for olc compile: --flags='--no-winograd'")
    add("--rounds", type=_positive, default=3)
    add("--seconds", type=float, default=0.7, help="for each engine in each round")
    add("--output", type=Path, default=Path("target/benchmark"), help="the folder to write to")
    options = parser.parse_args()
    known = [f"{suite}/{name}" for suite, module in SUITES.items() for name in module.names()]
    selected: dict[str, list[str]] = {}
    for pattern in options.cases:
        matches = fnmatch.filter(known, pattern if "/" in pattern else f"{pattern}/*")
        if not matches:
            parser.error(f"no case matches {pattern}; the cases are: {' '.join(known)}")
        for suite, name in (match.split("/") for match in matches):
            selected[suite] = list(dict.fromkeys([*selected.get(suite, []), name]))
    return options, selected


def main() -> int:
    options, selected = _options()
    options.output.mkdir(parents=True, exist_ok=True)
    failed = False
    for suite, names in selected.items():
        if missing := [name for name in names if not Case(ROOT / suite / name).exists()]:
            isolated(partial(_make, suite, missing))
        print(report.heading())
        results = []
        for name in names:
            for threads in options.threads or [1, 2]:
                case, setup = (
                    Case(ROOT / suite / name),
                    Setup(threads, options.dynamic, options.avx2),
                )
                results.append(race(case, setup, options.flags, options.rounds, options.seconds))
                print(report.row(results[-1]), flush=True)
        command = shlex.join(["tests/benchmark/run", *sys.argv[1:]])
        table = "\n".join([report.heading(), *map(report.row, results)])
        ending = f"{report.summary(results)}\n\n`{command}` on {_machine()}\n"
        page = options.output / f"{suite}.md"
        page.write_text(f"{table}\n\n{ending}")
        page.with_suffix(".svg").write_text(report.chart(results))
        print(f"\n{ending}wrote {page} and {page.with_suffix('.svg')}\n")
        failed |= any(OLC in result.failures for result in results)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
