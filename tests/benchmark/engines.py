"""Loads a model into each engine, with the same shapes, threads and precision."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx
import onnxruntime as ort

from harness import packages
from harness.case import Case, DataSet
from harness.library import Library
from harness.memory import Memory
from harness.reference import open_session, run_session
from harness.tensors import Tensors

from .turns import Start

WRONG = "wrong"  # starts the failure of an engine whose outputs are out of tolerance


@dataclass(frozen=True)
class Setup:
    threads: int = 1
    open_sizes: bool = False
    only_avx2: bool = False


@dataclass(frozen=True)
class Engine:
    """A model that has run once on its inputs."""

    run: Callable[[], object]
    outputs: Callable[[], Tensors]


Load = Callable[[Tensors], Engine]


def install_peers() -> None:
    packages.install(Path(__file__).with_name("requirements.txt"), "--no-deps")
    # Importing starts no thread, and this way each of its many processes need not do it.
    importlib.import_module("openvino")


def require_outputs(case: Case, outputs: Tensors, data_set: DataSet) -> None:
    if problem := case.mismatch(outputs, data_set.outputs):
        raise RuntimeError(f"{WRONG} {problem}")


def checked(case: Case, load: Load, data_set: DataSet) -> Start:
    def start() -> Callable[[], object]:
        engine = load(data_set.inputs)
        engine.run()
        require_outputs(case, engine.outputs(), data_set)
        return engine.run

    return start


def olc(library: Path, threads: int, feed: Tensors, in_place: bool = False) -> Engine:
    memory = Memory()
    call = Library(library, threads).call(memory.inputs(feed), memory, in_place)
    return Engine(call.repeat, call.outputs)


def onnxruntime(model: Path, setup: Setup, feed: Tensors) -> Engine:
    options = ort.SessionOptions()
    options.intra_op_num_threads = setup.threads
    if not setup.open_sizes:
        for name, size in _named_sizes(model, feed).items():
            options.add_free_dimension_override_by_name(name, size)
    session = open_session(model, options)
    names = [output.name for output in session.get_outputs()]
    outputs = run_session(session, feed)
    return Engine(partial(session.run, names, feed), lambda: outputs)


def _named_sizes(model: Path, feed: Tensors) -> dict[str, int]:
    return {
        dim.dim_param: size
        for value in onnx.load(model, load_external_data=False).graph.input
        if value.name in feed
        for dim, size in zip(value.type.tensor_type.shape.dim, feed[value.name].shape, strict=False)
        if dim.dim_param not in ("", "?")
    }


def openvino(model: Path, setup: Setup, feed: Tensors) -> Engine:
    import openvino as ov

    # It prints pages about a model that it refuses, and raises an exception as well.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if setup.only_avx2:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    core = ov.Core()
    network = core.read_model(model)
    if not setup.open_sizes:
        network.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {
        "INFERENCE_NUM_THREADS": setup.threads,
        "PERFORMANCE_HINT": "LATENCY",
        # Left to itself, it lowers the precision to bf16 where the processor has that.
        "INFERENCE_PRECISION_HINT": "f32",
    }
    compiled = core.compile_model(network, "CPU", settings)
    request = compiled.create_infer_request()
    request.infer(feed)
    return Engine(
        partial(request.infer, share_outputs=True),
        lambda: {name: request.get_tensor(o).data for o in compiled.outputs for name in o.names},
    )
