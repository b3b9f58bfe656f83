"""The `operators` suite: one operator or a short chain in each case, at sizes worth timing."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .cases import Array, Case, Tensors
from .engines import reference

Entry = tuple[str, str, Tensors, Tensors]  # name, nodes, inputs, weights
RANDOM = np.random.default_rng(0)
NORMS = {"float16": 2e-3, "float64": 1e-12}
OPSETS = '"" : 23, "com.microsoft" : 1'


def normal(*shape: int, dtype: str = "float32") -> Array:
    return RANDOM.standard_normal(shape).astype(dtype)


def matrices() -> Iterator[Entry]:
    sizes = [(1, 4096, 1024), (8, 768, 768), (64, 64, 64), (128, 1536, 384), (197, 257, 263)]
    for m, n, k in [*sizes, (1024, 1024, 1024)]:
        yield f"matmul_{m}x{n}x{k}", "y = MatMul(a, b)", {"a": normal(m, k)}, {"b": normal(k, n)}
    for dtype in "float16", "float64":
        for m in 1, 256:
            a, b = normal(m, 1024, dtype=dtype), normal(1024, 1024, dtype=dtype)
            yield f"matmul_{dtype}_{m}", "y = MatMul(a, b)", {"a": a}, {"b": b}
    both = {"a": normal(512, 512), "b": normal(512, 512)}
    yield "gemm_two_inputs", "y = Gemm<transB=1>(a, b, c)", both, {"c": normal(512)}
    points = {"a": normal(512, 64), "b": normal(512, 64)}
    yield "cdist", 'y = com.microsoft.CDist<metric="euclidean">(a, b)', points, {}


def convolutions() -> Iterator[Entry]:
    for name, inputs, outputs, side, window, stride, group in [
        ("stem", 3, 64, 224, 7, 2, 1),
        ("3x3", 128, 128, 28, 3, 1, 1),
        ("1x1", 256, 1024, 14, 1, 1, 1),
        ("depthwise", 144, 144, 56, 3, 1, 144),
        ("grouped", 256, 256, 28, 3, 1, 32),
    ]:
        pads, strides = [window // 2] * 4, [stride] * 2
        node = f"c = Conv<pads={pads}, strides={strides}, group={group}>(x, w, b) y = Relu(c)"
        weights = {"w": normal(outputs, inputs // group, window, window), "b": normal(outputs)}
        yield f"conv_{name}", node, {"x": normal(1, inputs, side, side)}, weights


def attention() -> Iterator[Entry]:
    shapes = ("full", 512, 512, 0), ("causal", 1024, 1024, 1), ("step", 1, 2048, 0)
    for name, queries, keys, causal in shapes:
        feed = {"q": normal(1, 8, queries, 64), "k": normal(1, 8, keys, 64)}
        feed["v"] = normal(1, 8, keys, 64)
        yield f"attention_{name}", f"y = Attention<is_causal={causal}>(q, k, v)", feed, {}


def rows() -> Iterator[Entry]:
    x, row = {"x": normal(256, 1024)}, {"w": normal(1024)}
    for op in "Exp", "Sigmoid", "Tanh", "Erf", "Gelu", "Softmax":
        yield op.lower(), f"y = {op}(x)", x, {}
    yield "log", "y = Log(x)", {"x": np.exp(x["x"])}, {}
    yield "layer_norm", "y = LayerNormalization(x, w, w)", x, row
    yield "rms_norm", "y = RMSNormalization(x, w)", x, row
    yield "bias_gelu", "y = com.microsoft.BiasGelu(x, w)", x, row
    yield "transpose", "y = Transpose(x)", x, {}
    for axis in 0, 1:
        yield f"sum_axis_{axis}", "y = ReduceSum(x, axes)", x, {"axes": np.array([axis])}


def binaries() -> Iterator[Entry]:
    floats = {"a": normal(256, 1024), "b": normal(256, 1024)}
    bits = {"a": 31, "b": 12}  # more than a float holds
    integers = {n: RANDOM.integers(1, 2**b, (256, 1024), np.int32) for n, b in bits.items()}
    for op in "Add", "Div", "Less", "PRelu":
        yield op.lower(), f"y = {op}(a, b)", floats, {}
    for op in "Mod", "BitwiseXor":
        yield op.lower(), f"y = {op}(a, b)", integers, {}
    yield "pow", "y = Pow(a, b)", floats | {"a": np.abs(floats["a"]) + 1}, {}
    yield "mul_by_column", "y = Mul(a, b)", floats | {"b": normal(256, 1)}, {}
    yield "swiglu", "s = Sigmoid(a) g = Mul(a, s) y = Mul(g, b)", floats, {}


@cache
def entries() -> list[Entry]:
    return [*matrices(), *convolutions(), *attention(), *rows(), *binaries()]


def names() -> list[str]:
    return [name for name, *_ in entries()]


def declare(name: str, array: Array) -> onnx.ValueInfoProto:
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, dtype, array.shape)


def make(cases: dict[str, Case]) -> None:
    for name, nodes, feed, weights in entries():
        if (case := cases.get(name)) is None:
            continue
        text = f"<ir_version: 11, opset_import: [{OPSETS}]> g () => () {{ {nodes} }}"
        model = onnx.parser.parse_model(text)
        model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
        model.graph.input.extend(declare(n, array) for n, array in feed.items())
        model.graph.output.add().name = "y"
        case.folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model, case.model)
        expected = reference(case.model, feed)
        model.graph.output[0].CopyFrom(declare("y", expected["y"]))
        onnx.save(model, case.model)
        case.save(feed, expected, norm=NORMS.get(expected["y"].dtype.name, 1e-4))
