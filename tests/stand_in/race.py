"""Runs one program in two processes: on ONNX Runtime, and under `olc.install()`."""

import contextlib
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from .programs import PROGRAMS, Work

# The most relative error of an array of floats, by its norm.
TOLERANCE = 1e-3
# Longer than the threads of either engine spin after a run.
PAUSE_SECONDS = 0.25

_work: Work


@dataclass(frozen=True)
class Turn:
    seconds: float
    result: list[Any]


def _start(name: str, on_olc: bool) -> None:
    global _work
    if on_olc:
        import olc

        olc.install()
    with contextlib.redirect_stdout(sys.stderr):
        _work = PROGRAMS[name].start()
    import onnxruntime

    assert (onnxruntime.InferenceSession.__module__ == "olc") == on_olc


def _turn() -> Turn:
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    result = _work()
    return Turn(time.perf_counter() - start, result)


def agree(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if theirs.dtype.kind != "f" or ours.shape != theirs.shape:
        return np.array_equal(ours, theirs)
    return bool(np.linalg.norm(ours - theirs) <= TOLERANCE * np.linalg.norm(theirs))


def race(name: str, turns: int) -> bool:
    """Prints a row, and returns whether the results agree. The two processes take turns."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as real, ProcessPoolExecutor(1, context) as own:
        # ONNX Runtime goes first, and so makes whatever materials are missing.
        real.submit(_start, name, False).result()
        own.submit(_start, name, True).result()
        rounds = [[each.submit(_turn).result() for each in [real, own]] for _ in range(turns + 1)]
    wrong = [
        pair for pair in rounds if not pair[0].result or not agree(pair[1].result, pair[0].result)
    ]
    theirs, ours = (statistics.median(pair[side].seconds for pair in rounds[1:]) for side in [0, 1])
    verdict = "differ" if wrong else "agree"
    print(f"| {name} | {verdict} | {theirs * 1e3:.1f} | {ours * 1e3:.1f} | {theirs / ours:.2f} |")
    for expected, found in wrong[:1]:
        print(f"ONNX Runtime: {expected.result}\nolc: {found.result}", file=sys.stderr)
    return not wrong
