"""Checks that olc gives a case's outputs, and keeps the promises of the C interface as it does."""

import tempfile
from pathlib import Path

import numpy as np

from .abi import OK
from .case import Case
from .compiler import Compiler
from .decoder import is_decoder, total_length, with_cache_rows
from .emulator import Emulator
from .library import Library
from .memory import GuardedMemory
from .tensors import Array, Tensors
from .web import PLAIN_CPU, Node

SPARE_CACHE_ROWS = 19


def check(case: Case, compiler: Compiler, threads: int) -> str | None:
    """Compiles the case once, with its sizes open, and describes the first fault in any run."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.so")
        compiler.compile(case.model, path)
        serial = Library(path)
        threaded = Library(path, threads)
    for number, data_set in enumerate(case.data_sets()):
        outputs = _run_twice(serial, data_set.inputs)
        if list(outputs) != list(data_set.outputs):
            return f"the outputs are not the graph's, in its order: {list(outputs)}"
        if problem := case.mismatch(outputs, data_set.outputs):
            return f"data set {number}: {problem}"
        for name, output in _run_twice(threaded, data_set.inputs).items():
            if not _same_bits(output, outputs[name]):
                return f"data set {number}: output {name} depends on the number of threads"
        if is_decoder(data_set.inputs):
            outputs = _run_with_cache_in_place(threaded, data_set.inputs)
            if problem := case.mismatch(outputs, data_set.outputs):
                return f"data set {number}, with the cache in place: {problem}"
    return None


def check_wasm(case: Case, compiler: Compiler, threads: int) -> str | None:
    """Like `check`, in Node: for the best variant that it can run, and for the plainest."""
    with tempfile.TemporaryDirectory() as folder, Node() as node:
        module = Path(folder, "model.wasm")
        compiler.compile(case.model, module)
        data_sets = case.data_sets()

        def run_all() -> list[Tensors]:
            return [node.run(data_set.inputs).outputs for data_set in data_sets]

        def judge(cpu: str | None, results: list[Tensors]) -> str | None:
            for number, (outputs, data_set) in enumerate(zip(results, data_sets, strict=True)):
                if problem := case.mismatch(outputs, data_set.outputs):
                    return f"data set {number}, on {cpu}: {problem}"
            return None

        best = node.load(module).cpu
        serial = run_all()
        if problem := judge(best, serial):
            return problem
        if node.load(module, threads=threads).threads != threads:
            return "the workers do not start"
        # The second round finds what the first left in the memory.
        for outputs, expected in zip(run_all() + run_all(), serial * 2, strict=True):
            for name, output in outputs.items():
                if not _same_bits(output, expected[name]):
                    return f"output {name} depends on the number of threads, or on an earlier run"
        if best == PLAIN_CPU or "--cpu" in compiler.flags:
            return None
        return judge(node.load(module, cpu=PLAIN_CPU).cpu, run_all())


def check_emulated(case: Case, compiler: Compiler, threads: int, emulator: Emulator) -> str | None:
    """The same for AArch64. The workers take turns, and a decoder's cache is not kept in place."""
    with tempfile.TemporaryDirectory() as folder:
        library = emulator.compile(compiler, case.model, Path(folder))
        for number, data_set in enumerate(case.data_sets()):
            outputs = emulator.run(library, data_set).outputs
            if problem := case.mismatch(outputs, data_set.outputs):
                return f"data set {number}: {problem}"
            shared = emulator.run(library, data_set, threads).outputs if threads > 1 else {}
            for name, output in shared.items():
                if not _same_bits(output, outputs[name]):
                    return f"data set {number}: output {name} depends on the number of threads"
    return None


def _run_twice(library: Library, feed: Tensors) -> Tensors:
    """The second call finds what the first left in its outputs and workspace."""
    memory = GuardedMemory()
    call = library.call(memory.inputs(feed), memory)
    if call.repeat() != OK:
        raise RuntimeError("a second call with the same buffers failed")
    return call.outputs()


def _run_with_cache_in_place(library: Library, feed: Tensors) -> Tensors:
    if not library.state:
        raise RuntimeError("a decoder's description lists no state")
    length = total_length(feed)
    memory = GuardedMemory()
    inputs = memory.inputs(with_cache_rows(feed, length + SPARE_CACHE_ROWS))
    outputs = library.call(inputs, memory, in_place=True).outputs()
    return outputs | {name: outputs[name][:, :, :length] for name in library.state.values()}


def _same_bits(first: Array, second: Array) -> bool:
    if first.dtype == object:
        return np.array_equal(first, second)
    return first.shape == second.shape and first.tobytes() == second.tobytes()
