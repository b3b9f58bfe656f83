"""The time from before a model is loaded to its first result.

Each is taken in a new process that has read its inputs and imported its engine.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

from harness.case import Case, DataSet
from harness.compiler import CompileError
from harness.library import Library
from harness.memory import Memory
from harness.process import isolated

from .. import engines
from ..race import OLC, ONNX_RUNTIME, Result
from ..tables import Table, milliseconds, ratio
from ..turns import SECONDS_TO_ANSWER, Times
from .section import Measurements

CASES = ["models/resnet50", "models/qwen3_decode"]
ROUNDS = 3


def measure(cases: list[Case], found: Measurements) -> None:
    table = Table("Model", "olc (ms)", "ONNX Runtime (ms)", "Speed-up")
    for case in cases:
        result = found.checked(Result(case, _times(case, found)))
        cells = [milliseconds(result.times, engine) for engine in (OLC, ONNX_RUNTIME)]
        table.add(case.name, *cells, ratio(result.speedup))
    found.blocks["start up"] = str(table)


def _times(case: Case, found: Measurements) -> Times:
    data_set = case.data_set(0)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "model.so")
        weights = Path(folder, "model.weights")
        # This reads the model and writes the rest, so all the files are in the page cache.
        try:
            found.compiler.with_flags("--weights", str(weights)).compile(case.model, library)
        except CompileError as error:
            return Times(failures={OLC: str(error)})
        starts = {
            OLC: partial(_start_olc, case, data_set, library, weights),
            ONNX_RUNTIME: partial(_start_onnxruntime, case, data_set),
        }
        times = Times({engine: [] for engine in starts})
        for _ in range(ROUNDS):
            for engine in list(times.rounds):
                with times.dropping_if_it_fails(engine):
                    times.rounds[engine].append(isolated(starts[engine], SECONDS_TO_ANSWER))
    return times


def _start_olc(case: Case, data_set: DataSet, library: Path, weights: Path) -> float:
    memory = Memory()
    inputs = memory.inputs(data_set.inputs)
    start = time.perf_counter()
    call = Library(library, weights=weights).call(inputs, memory)
    seconds = time.perf_counter() - start
    engines.require_outputs(case, call.outputs(), data_set)
    return seconds


def _start_onnxruntime(case: Case, data_set: DataSet) -> float:
    start = time.perf_counter()
    engine = engines.onnxruntime(case.model, engines.Setup(open_sizes=True), data_set.inputs)
    seconds = time.perf_counter() - start
    engines.require_outputs(case, engine.outputs(), data_set)
    return seconds
