"""The gallery's ten pipelines, pinned and open, beside their peers."""

import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from harness.arguments import ROOT
from harness.compiler import Compiler
from harness.tensors import Array

from .. import engines
from ..tables import Table, milliseconds, number, ratio
from ..turns import Pace, Start, Times, take_turns
from . import halide_peers, library_peers
from .library_peers import Call
from .samples import frame, nv12_frame

PINNED = "olc"
OPEN = "olc, open"
HALIDE = "Halide"
LIBRARY = "Library"


@dataclass(frozen=True)
class Pipeline:
    name: str
    image: Callable[[], Array]
    peer: str  # the function that does it, in both modules of peers
    tolerance: float = 2  # of any result from the library's, since each may be off by one


RGB = partial(frame, "uint8", 3)
GREY16 = partial(frame, "uint16", 1)
PIPELINES = [
    Pipeline("gauss5_rgb8", RGB, "gaussian"),
    Pipeline("gauss5_grey16", GREY16, "gaussian"),
    Pipeline("box3_rgb8", RGB, "box"),
    Pipeline("box3_grey16", GREY16, "box"),
    Pipeline("unsharp_rgb8", RGB, "unsharp"),
    Pipeline("sobel_grey8", partial(frame, "uint8", 1), "sobel"),
    Pipeline("harris_f32", partial(frame, "float32", 1), "harris", tolerance=1e-8),
    Pipeline("bilinear224", RGB, "bilinear"),
    Pipeline("bicubic_aa224", RGB, "bicubic"),
    Pipeline("nv12_letterbox608", nv12_frame, "letterbox", tolerance=0.04),
]


def measure(compiler: Compiler, pace: Pace) -> str:
    engines_in_order = (PINNED, OPEN, HALIDE, LIBRARY)
    columns = [f"{engine} (ms)" for engine in engines_in_order]
    table = Table("Pipeline", *columns, "Speed-up", "Speed-up, open", "Compiling, open (s)")
    speedups: dict[str, list[float]] = {PINNED: [], OPEN: []}
    for pipeline in PIPELINES:
        source = ROOT / f"examples/images/{pipeline.name}.toml"
        times = _race(pipeline, source, compiler, pace)
        for engine, own in speedups.items():
            own.append(min(statistics.median(times.ratios(p, engine)) for p in (HALIDE, LIBRARY)))
        cells = [milliseconds(times, engine) for engine in engines_in_order]
        cells += [ratio(own[-1]) for own in speedups.values()]
        table.add(pipeline.name, *cells, number(_seconds_to_compile(compiler, source)))
    pinned, left_open = (ratio(statistics.geometric_mean(own)) for own in speedups.values())
    return (
        f"{table}\n\nThe geometric mean is {pinned} with pinned sizes, and {left_open} with open."
    )


def _race(pipeline: Pipeline, source: Path, compiler: Compiler, pace: Pace) -> Times:
    image = pipeline.image()
    feed = {"image": image}
    expected = getattr(library_peers, pipeline.peer)(image)().astype(np.float64)

    def check(result: Array) -> None:
        if not (error := np.abs(result - expected).max()) <= pipeline.tolerance:
            raise RuntimeError(f"{engines.WRONG}: it is {error:.3g} from the library's result")

    def peer(make: Callable[[Array], Call]) -> Call:
        call = make(image)
        check(call())
        return call

    def olc(library: Path) -> Callable[[], object]:
        engine = engines.olc(library, 1, feed)
        check(*engine.outputs().values())
        return engine.run

    starts: dict[str, Start] = {
        HALIDE: partial(peer, getattr(halide_peers, pipeline.peer)),
        LIBRARY: partial(peer, getattr(library_peers, pipeline.peer)),
    }
    with tempfile.TemporaryDirectory() as folder:
        for engine, own in [(PINNED, compiler.pinned_to(feed)), (OPEN, compiler)]:
            library = Path(folder, f"{len(starts)}.so")
            own.compile(source, library)
            starts[engine] = partial(olc, library)
        times = take_turns(starts, pace)
    if times.failures:
        raise SystemExit(f"{pipeline.name}: {times.failures}")
    return times


def _seconds_to_compile(compiler: Compiler, source: Path) -> float:
    """The median of three, to an object."""

    def once(folder: str) -> float:
        start = time.perf_counter()
        compiler.compile(source, Path(folder, "m.o"))
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        return statistics.median(once(folder) for _ in range(3))
