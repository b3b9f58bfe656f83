"""Times olc beside ONNX Runtime and OpenVINO on the first data set of a case."""

import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from harness.case import Case, DataSet
from harness.compiler import CompileError, Compiler
from harness.tensors import Tensors

from . import engines
from .engines import Engine, Load, Setup
from .turns import Pace, Times, take_turns

OLC = "olc"
ONNX_RUNTIME = "ONNX Runtime"
OPENVINO = "OpenVINO"
PEERS = (ONNX_RUNTIME, OPENVINO)


@dataclass(frozen=True)
class Result:
    case: Case
    times: Times

    @property
    def speedup(self) -> float | None:
        """The time of the fastest peer that is right, over olc's."""
        ratios = (self.times.ratio(peer, OLC) for peer in PEERS)
        return min((ratio for ratio in ratios if ratio), default=None)


class Race:
    """A context, which keeps the libraries that are compiled for one case."""

    def __init__(self, case: Case, pace: Pace) -> None:
        self.case = case
        self.data_set = case.data_set(0)
        self._pace = pace
        self._folder = tempfile.TemporaryDirectory()
        self._libraries: dict[Compiler, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def pinned(self, compiler: Compiler) -> Compiler:
        return compiler.pinned_to(self.data_set.inputs)

    def olc(self, compiler: Compiler, threads: int = 1, in_place: bool = False) -> Load:
        """If the model does not compile, loading it fails as with any other engine."""
        if compiler not in self._libraries:
            library = Path(self._folder.name, f"{len(self._libraries)}.so")
            try:
                compiler.compile(self.case.model, library)
            except CompileError as error:
                return partial(_fail, error)
            self._libraries[compiler] = library
        return partial(engines.olc, self._libraries[compiler], threads, in_place=in_place)

    def olc_and_peers(self, compiler: Compiler, setup: Setup) -> dict[str, Load]:
        if setup.only_avx2:
            compiler = compiler.with_flags("--cpu", "avx2")
        if not setup.open_sizes:
            compiler = self.pinned(compiler)
        loads = {OLC: self.olc(compiler, setup.threads)}
        if not setup.only_avx2:  # ONNX Runtime cannot be held to AVX2.
            loads[ONNX_RUNTIME] = partial(engines.onnxruntime, self.case.model, setup)
        loads[OPENVINO] = partial(engines.openvino, self.case.model, setup)
        return loads

    def run(self, loads: dict[str, Load], own_data: dict[str, DataSet] | None = None) -> Result:
        """An engine that `own_data` names runs on that, and not on the case's data set."""
        starts = {
            name: engines.checked(self.case, load, (own_data or {}).get(name, self.data_set))
            for name, load in loads.items()
        }
        times = take_turns(starts, self._pace)
        for name, failure in times.failures.items():
            print(f"  {name} on {self.case.name}: {_ends(failure)}", file=sys.stderr, flush=True)
        return Result(self.case, times)


def _ends(message: str, length: int = 120) -> str:
    """Some engines say what is wrong first, and some last."""
    return f"{message[:length]} ... {message[-length:]}" if len(message) > 2 * length else message


def _fail(error: Exception, _feed: Tensors) -> Engine:
    raise error
