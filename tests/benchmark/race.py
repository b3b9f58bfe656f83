"""Times the engines on one case.

Each runs alone in a process of its own, since an idle engine's threads spin, and its outputs are
checked first. Rounds alternate between the engines, and the figure is the best round's median.
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from . import engines
from .cases import Case
from .engines import Engine, Setup

OLC, ONNX_RUNTIME, OPENVINO = ENGINES = "olc", "ONNX Runtime", "OpenVINO"
T = TypeVar("T")


@dataclass
class Result:
    case: str
    threads: int
    seconds: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def speedup(self) -> float | None:
        """The time of the fastest peer that is right, over olc's."""
        peers = [seconds for engine, seconds in self.seconds.items() if engine != OLC]
        return min(peers) / self.seconds[OLC] if peers and OLC in self.seconds else None

    def fail(self, engine: str, error: Exception) -> None:
        self.seconds.pop(engine, None)
        self.failures[engine] = " ".join(str(error).split())[:200]
        print(f"{engine} fails on {self.case}: {self.failures[engine]}", file=sys.stderr)


def isolated(function: Callable[[], T]) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        outcome = process.submit(function)
        # Each engine has exceptions of its own, and may crash.
        if error := outcome.exception():
            raise RuntimeError(str(error)) from error
        return outcome.result()


def _median_seconds(case: Case, start: Callable[[], Engine], seconds: float) -> float:
    engine = start()
    run = engine.run
    run()
    if problem := case.mismatch(engine.outputs()):
        raise RuntimeError(f"wrong output: {problem}")
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < deadline:
        before = time.perf_counter()
        run()
        times.append(time.perf_counter() - before)
    return statistics.median(times)


def race(case: Case, setup: Setup, flags: list[str], rounds: int, seconds: float) -> Result:
    result = Result(case.folder.name, setup.threads)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "m.so")
        starts = {
            OLC: partial(engines.olc, case, setup, library),
            OPENVINO: partial(engines.openvino, case, setup),
        }
        if not setup.avx2:  # ONNX Runtime cannot be held to AVX2
            starts[ONNX_RUNTIME] = partial(engines.onnxruntime, case, setup)
        try:
            engines.compile_library(case, setup, library, flags)
        except RuntimeError as error:
            result.fail(OLC, error)
        for engine in list(starts) * rounds:
            if engine in result.failures:
                continue
            try:
                median = isolated(partial(_median_seconds, case, starts[engine], seconds))
                result.seconds[engine] = min(median, result.seconds.get(engine, median))
            except RuntimeError as error:
                result.fail(engine, error)
    return result
