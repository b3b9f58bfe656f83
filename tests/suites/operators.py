"""The `operators` suite: one operator or a short chain in each case, at sizes worth timing."""

from functools import partial

import numpy as np
from onnx import TensorProto, helper

from harness.tensors import Array, Tensors
from harness.tolerance import Norm

from .example import Example, Examples
from .syntax import contrib, parse
from .values import RANDOM, i64, noise

RECIPES = Examples(second_opinion=False)
OPSET = 23
TOLERANCES = {"float16": Norm(2e-3), "float64": Norm(1e-12)}
MATRIX = (256, 1024)  # the shape of what elementwise operators and reductions are given


def example(nodes: str, feed: Tensors, **constants: Array) -> Example:
    def declared(name: str, array: Array) -> str:
        dtype = TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(array.dtype))
        return f"{dtype.lower()}{list(array.shape)} {name}"

    inputs = ", ".join(declared(name, array) for name, array in feed.items())
    model = contrib(parse(f"({inputs}) => (y) {{ {nodes} }}", OPSET, **constants))
    dtype = next(iter(feed.values())).dtype.name
    return Example(model, [feed], tolerance=TOLERANCES.get(dtype, Norm(1e-4)))


def matmul(m: int, n: int, k: int, dtype: str = "float32") -> Example:
    feed = {"a": noise(m, k).astype(dtype)}
    return example("y = MatMul(a, b)", feed, b=noise(k, n).astype(dtype))


def conv(
    inputs: int, outputs: int, side: int, window: int, stride: int = 1, group: int = 1
) -> Example:
    attributes = f"pads={[window // 2] * 4}, strides={[stride] * 2}, group={group}"
    feed = {"x": noise(1, inputs, side, side)}
    w = noise(outputs, inputs // group, window, window)
    return example(f"c = Conv<{attributes}>(x, w, b) y = Relu(c)", feed, w=w, b=noise(outputs))


def attention(queries: int, keys: int, causal: bool = False) -> Example:
    feed = {"q": noise(1, 8, queries, 64), "k": noise(1, 8, keys, 64), "v": noise(1, 8, keys, 64)}
    return example(f"y = Attention<is_causal={int(causal)}>(q, k, v)", feed)


def unary(operator: str) -> Example:
    return example(f"y = {operator}(x)", {"x": noise(*MATRIX)})


def with_row(nodes: str) -> Example:
    return example(nodes, {"x": noise(*MATRIX)}, w=noise(MATRIX[1]))


def sum_along(axis: int) -> Example:
    return example("y = ReduceSum(x, axes)", {"x": noise(*MATRIX)}, axes=i64([axis]))


def of_floats(nodes: str) -> Example:
    return example(nodes, {"a": noise(*MATRIX), "b": noise(*MATRIX)})


def of_integers(operator: str) -> Example:
    """The first operand has more bits than a float holds."""
    a = RANDOM.randint(1, 2**31, MATRIX, np.int32)
    b = RANDOM.randint(1, 2**12, MATRIX, np.int32)
    return example(f"y = {operator}(a, b)", {"a": a, "b": b})


for m, n, k in [
    (1, 4096, 1024),
    (8, 768, 768),
    (64, 64, 64),
    (128, 1536, 384),
    (197, 257, 263),
    (1024, 1024, 1024),
]:
    RECIPES.add_as(f"matmul_{m}x{n}x{k}", partial(matmul, m, n, k))
for dtype in "float16", "float64":
    for m in 1, 256:
        RECIPES.add_as(f"matmul_{dtype}_{m}", partial(matmul, m, 1024, 1024, dtype))


@RECIPES.add
def gemm_two_inputs() -> Example:
    feed = {"a": noise(512, 512), "b": noise(512, 512)}
    return example("y = Gemm<transB=1>(a, b, c)", feed, c=noise(512))


@RECIPES.add
def cdist() -> Example:
    feed = {"a": noise(512, 64), "b": noise(512, 64)}
    return example('y = com.microsoft.CDist<metric="euclidean">(a, b)', feed)


RECIPES.add_as("conv_stem", partial(conv, 3, 64, side=224, window=7, stride=2))
RECIPES.add_as("conv_3x3", partial(conv, 128, 128, side=28, window=3))
RECIPES.add_as("conv_1x1", partial(conv, 256, 1024, side=14, window=1))
RECIPES.add_as("conv_depthwise", partial(conv, 144, 144, side=56, window=3, group=144))
RECIPES.add_as("conv_grouped", partial(conv, 256, 256, side=28, window=3, group=32))

RECIPES.add_as("attention_full", partial(attention, queries=512, keys=512))
RECIPES.add_as("attention_causal", partial(attention, queries=1024, keys=1024, causal=True))
RECIPES.add_as("attention_step", partial(attention, queries=1, keys=2048))

RECIPES.add_as("layer_norm", partial(with_row, "y = LayerNormalization(x, w, w)"))
RECIPES.add_as("rms_norm", partial(with_row, "y = RMSNormalization(x, w)"))
RECIPES.add_as("bias_gelu", partial(with_row, "y = com.microsoft.BiasGelu(x, w)"))
RECIPES.add_as("swiglu", partial(of_floats, "s = Sigmoid(a) g = Mul(a, s) y = Mul(g, b)"))
for axis in 0, 1:
    RECIPES.add_as(f"sum_axis_{axis}", partial(sum_along, axis))
for operator in "Softmax", "Transpose", "Exp", "Sigmoid", "Tanh", "Erf", "Gelu":
    RECIPES.add_as(operator.lower(), partial(unary, operator))
for operator in "Add", "Div", "Less", "PRelu":
    RECIPES.add_as(operator.lower(), partial(of_floats, f"y = {operator}(a, b)"))
for operator in "Mod", "BitwiseXor":
    RECIPES.add_as(operator.lower(), partial(of_integers, operator))


@RECIPES.add
def log() -> Example:
    return example("y = Log(x)", {"x": np.exp(noise(*MATRIX))})


@RECIPES.add
def pow() -> Example:
    return example("y = Pow(a, b)", {"a": np.abs(noise(*MATRIX)) + 1, "b": noise(*MATRIX)})


@RECIPES.add
def mul_by_column() -> Example:
    return example("y = Mul(a, b)", {"a": noise(*MATRIX), "b": noise(MATRIX[0], 1)})
