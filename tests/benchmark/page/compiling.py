"""The time and the memory that `olc compile` takes."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.case import Case
from suites.scaling import NODE_COUNTS

from ..tables import NONE, Table, number
from .section import Measurements

MODELS = ("resnet50", "minilm", "qwen3_decode", "lightgbm")
GRAPHS = ("matmul", "fan_out_concat", "ladder")
CASES = [f"models/{name}" for name in MODELS]
CASES += [f"scaling/{name}_{nodes}" for name in GRAPHS for nodes in NODE_COUNTS]
MEGABYTE = 1e6


def measure(cases: list[Case], found: Measurements) -> None:
    table = Table("Model", "Time (s)", "Processor time (s)", "Peak memory (MB)", "Object (MB)")
    usage = [sys.executable, "-I", "-S", str(Path(__file__).with_name("usage.py"))]
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "model.o")
            command = [*usage, *found.compiler.command(case.model, output)]
            result = subprocess.run(
                command, capture_output=True, text=True, errors="replace", check=False
            )
            if result.returncode:
                found.failures.append(f"{case.name}: {result.stderr}")
                table.add(case.name, "fails", NONE, NONE, NONE)
                continue
            cost = json.loads(result.stdout)
            times = [cost["seconds"], cost["processor_seconds"]]
            sizes = [cost["peak_bytes"] / MEGABYTE, output.stat().st_size / MEGABYTE]
        table.add(case.name, *map(number, times + sizes))
    found.blocks["compiling"] = str(table)
