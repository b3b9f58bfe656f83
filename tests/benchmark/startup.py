"""Times loading a model and its first result, beside ONNX Runtime's session start and first run.

Each time is taken in a new process that has read its inputs and imported its engine, on one thread,
with the model's files in the page cache. Dimensions stay open. `OLC` names the compiler.
"""

import argparse
import ctypes as c
import json
import mmap
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime as ort
from onnx import helper

from .cases import Array, Case, Tensors
from .engines import GROW, OK, Buffer, Context, Setup, Tensor, compile_library

Start = Callable[[Tensors], Tensors]


def start_onnxruntime(model: Path, feed: Tensors) -> Tensors:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = ort.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    _kept.append(session)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feed), strict=True))


def start_olc(folder: Path, flags: int, feed: Tensors) -> Tensors:
    """Loads the library in `folder`, and maps its weights with `flags`."""
    library = c.CDLL(str(folder / "m.so"))
    library.m_describe.restype = library.m_message.restype = c.c_char_p
    description = json.loads(library.m_describe())
    with (folder / "m.weights").open("rb") as file:
        weights = np.frombuffer(mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ), np.uint8)
    _kept.append(weights)
    context = Context(c.sizeof(Context), None, weights.ctypes.data, weights.nbytes)

    given = [_describe(feed[port["name"]], port["dtype"]) for port in description["inputs"]]
    names = [port["name"] for port in description["outputs"]]
    inputs, outputs, workspace = (Tensor * len(given))(*given), (Tensor * len(names))(), Buffer()
    blocks: dict[int, Array] = {}
    while (status := library.m_run(inputs, outputs, c.byref(workspace), c.byref(context))) == GROW:
        for position, buffer in enumerate([*(output.buffer for output in outputs), workspace]):
            if position not in blocks or buffer.needed > buffer.capacity:
                blocks[position] = np.empty(buffer.needed, np.uint8)
                buffer.data, buffer.capacity = blocks[position].ctypes.data, buffer.needed
    if status != OK:
        raise RuntimeError(library.m_message(status).decode())
    return {name: _view(blocks[n], outputs[n]) for n, name in enumerate(names)}


# Freeing an engine is no part of starting it.
_kept: list[object] = []


def _describe(array: Array, dtype: int) -> Tensor:
    shape = (c.c_int64 * 8)(*array.shape)
    return Tensor(Buffer(array.ctypes.data, array.nbytes, 0), dtype, array.ndim, shape)


def _view(block: Array, tensor: Tensor) -> Array:
    elements = block[: tensor.buffer.needed].view(helper.tensor_dtype_to_np_dtype(tensor.dtype))
    return elements.reshape(tensor.shape[: tensor.rank])


def _milliseconds(case: Case, start: Start) -> float:
    feed = case.read("input")
    begin = time.perf_counter()
    outputs = start(feed)
    elapsed = time.perf_counter() - begin
    if problem := case.mismatch(outputs):
        raise RuntimeError(problem)
    return 1000 * elapsed


def measure(case: Case, folder: Path, rounds: int) -> dict[str, float]:
    """The median time of each way to start. The first round only fills the page cache."""
    starts: dict[str, Start] = {
        "ONNX Runtime": partial(start_onnxruntime, case.model),
        "olc": partial(start_olc, folder, mmap.MAP_PRIVATE),
        "olc with MAP_POPULATE": partial(start_olc, folder, mmap.MAP_PRIVATE | mmap.MAP_POPULATE),
    }
    times: dict[str, list[float]] = {name: [] for name in starts}
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as processes:
        for _ in range(1 + rounds):
            for name, start in starts.items():
                times[name].append(processes.apply(_milliseconds, (case, start)))
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders in ONNX's test layout")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    for case in map(Case, options.cases):
        with tempfile.TemporaryDirectory() as name:
            folder, setup = Path(name), Setup(threads=1, dynamic=True, avx2=False)
            compile_library(case, setup, folder / "m.so", ["--weights", str(folder / "m.weights")])
            times = measure(case, folder, options.rounds)
        for engine, taken in times.items():
            share = taken / times["ONNX Runtime"]
            print(f"{case.folder.name:16}{engine:24}{taken:8.0f} ms{share:8.2f}")


if __name__ == "__main__":
    main()
