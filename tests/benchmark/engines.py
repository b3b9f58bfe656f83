"""Loads a case into each engine, with the same shapes, threads and precision."""

import ctypes as c
import json
import mmap
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
from onnx import numpy_helper

from .cases import Array, Case, Tensors

OK, GROW = 0, 1


@dataclass(frozen=True)
class Setup:
    threads: int
    dynamic: bool  # whether dimensions stay open
    avx2: bool


@dataclass
class Engine:
    run: Callable[[], object]
    outputs: Callable[[], Tensors]
    inputs: Any = None  # olc's array of `Tensor`, whose data may be changed between runs


def reference(model: Path, feed: Tensors) -> Tensors:
    """The expected outputs: ONNX Runtime's, with its graph optimisations off."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return _session(model, feed, options).outputs()


def _session(model: Path, feed: Tensors, options: ort.SessionOptions) -> Engine:
    options.log_severity_level = 4
    session = ort.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return Engine(
        lambda: session.run(names, feed),
        lambda: dict(zip(names, session.run(names, feed), strict=True)),
    )


def onnxruntime(case: Case, setup: Setup) -> Engine:
    feed, options = case.read("input"), ort.SessionOptions()
    options.intra_op_num_threads = setup.threads
    declared = onnx.load(case.model, load_external_data=False).graph.input
    for value in [value for value in declared if value.name in feed and not setup.dynamic]:
        sizes = feed[value.name].shape
        for dim, size in zip(value.type.tensor_type.shape.dim, sizes, strict=False):
            if dim.dim_param:
                options.add_free_dimension_override_by_name(dim.dim_param, size)
    return _session(case.model, feed, options)


def openvino(case: Case, setup: Setup) -> Engine:
    if setup.avx2:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    import openvino as ov

    feed, core = case.read("input"), ov.Core()
    model = core.read_model(case.model)
    if not setup.dynamic:
        model.reshape({name: list(array.shape) for name, array in feed.items()})
    # Left to itself, it lowers the precision to bf16 where the processor has that.
    settings = {"INFERENCE_NUM_THREADS": setup.threads, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = core.compile_model(model, "CPU", settings | {"PERFORMANCE_HINT": "LATENCY"})
    request = compiled.create_infer_request()
    request.infer(feed)
    return Engine(
        lambda: request.infer(share_outputs=True),
        lambda: {n: request.get_tensor(o).data for o in compiled.outputs for n in o.names},
    )


class Buffer(c.Structure):
    _fields_ = [("data", c.c_void_p), ("capacity", c.c_size_t), ("needed", c.c_size_t)]


class Tensor(c.Structure):
    _fields_ = [
        ("buffer", Buffer),
        ("dtype", c.c_int32),
        ("rank", c.c_int32),
        ("shape", c.c_int64 * 8),
    ]


class Context(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("executor", c.c_void_p),
        ("weights", c.c_void_p),
        ("weights_size", c.c_size_t),
        ("seed", c.c_uint64),
    ]


def compile_library(case: Case, setup: Setup, library: Path, flags: list[str]) -> None:
    command = [os.environ["OLC"], "compile", str(case.model), "-o", str(library), "--name", "m"]
    if setup.avx2:
        command += ["--cpu", "avx2"]
    for name, array in case.read("input").items():
        if array.ndim and not setup.dynamic:
            command += ["--input-shape", f"{name}={','.join(map(str, array.shape))}"]
    result = subprocess.run(command + flags, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(result.stderr)


# Memory that compiled code has pointers to. Each engine has a process to itself, which frees it.
_blocks: list[mmap.mmap] = []


def _allocate(size: int) -> int:
    _blocks.append(mmap.mmap(-1, size + 1, mmap.MAP_PRIVATE))
    return c.addressof(c.c_char.from_buffer(_blocks[-1]))


def _to_tensor(array: Array) -> Tensor:
    proto = numpy_helper.from_array(array)
    size = len(proto.raw_data)
    data = c.memmove(_allocate(size), proto.raw_data, size)
    return Tensor(Buffer(data, size, 0), proto.data_type, array.ndim, (c.c_int64 * 8)(*array.shape))


def _to_array(tensor: Tensor) -> Array:
    proto = onnx.TensorProto(data_type=tensor.dtype, dims=tensor.shape[: tensor.rank])
    proto.raw_data = c.string_at(tensor.buffer.data, tensor.buffer.needed)
    return numpy_helper.to_array(proto)


def olc(case: Case, setup: Setup, path: Path) -> Engine:
    """Calls what `compile_library` wrote, through the C interface."""
    library, feed = c.CDLL(str(path)), case.read("input")
    library.m_describe.restype = library.m_message.restype = c.c_char_p
    library.olc_pool_create.restype = c.c_void_p
    description = json.loads(library.m_describe())
    tensors = [_to_tensor(feed[port["name"]]) for port in description["inputs"]]
    names = [port["name"] for port in description["outputs"]]
    pool = library.olc_pool_create(c.c_size_t(setup.threads)) if setup.threads > 1 else None
    outputs, workspace, entry = (Tensor * len(names))(), Buffer(), library.m_run
    context = c.byref(Context(c.sizeof(Context), pool))
    inputs = (Tensor * len(tensors))(*tensors)
    arguments = inputs, outputs, c.byref(workspace), context
    while (status := entry(*arguments)) == GROW:
        for buffer in [workspace, *(output.buffer for output in outputs)]:
            if buffer.needed > buffer.capacity:
                buffer.data, buffer.capacity = _allocate(buffer.needed), buffer.needed
    if status != OK:
        raise RuntimeError(library.m_message(status).decode())
    return Engine(
        lambda: entry(*arguments),
        lambda: dict(zip(names, map(_to_array, outputs), strict=True)),
        inputs,
    )
