"""Quantised arithmetic, with values whose results are exact."""

import ml_dtypes
import numpy as np

from harness.tensors import Array
from harness.tolerance import EXACT

from ..example import Example, Examples
from ..syntax import parse
from ..values import RANDOM, f32, integers, noise

RECIPES = Examples()


def few(*shape: int) -> Array:
    """Weights small enough for pairs of products to fit 16 bits."""
    return RANDOM.randint(-60, 61, shape).astype(np.int8)


@RECIPES.add
def quant_saturates_and_rounds_to_even() -> Example:
    """Ties go to even before the odd zero point is added; onnx.reference wraps the huge values."""
    text = """(float[N] x) => (signed, unsigned) {
        signed = QuantizeLinear(x, scale, three) unsigned = QuantizeLinear(x, scale, middle) }"""
    model = parse(text, scale=f32(0.5), three=np.int8(3), middle=np.uint8(127))
    x = f32([0.25, 0.75, 1.25, -0.25, -0.75, 62, 62.5, -65.5, -66, 3e9, -3e9] * 7)
    signed = np.array([3, 5, 5, 3, 1, 127, 127, -128, -128, 127, -128] * 7, np.int8)
    unsigned = np.array([127, 129, 129, 127, 125, 251, 252, 0, 0, 255, 0] * 7, np.uint8)
    return Example(model, [{"x": x}], [[signed, unsigned]])


@RECIPES.add
def quant_round_trip_is_not_identity() -> Example:
    text = """(float[2,3,17] x) => (y) {
        q = QuantizeLinear<axis=1>(x, scale, zero) y = DequantizeLinear<axis=1>(q, scale, zero) }"""
    model = parse(text, scale=f32([1 / 256, 0.5, 2]), zero=np.array([-7, 0, 127], np.int8))
    return Example(model, [{"x": noise(2, 3, 17)}], tolerance=EXACT)


@RECIPES.add
def quant_matmul_pairs_overflow_16_bits() -> Example:
    """255 * 127 * 2 saturates x86's pair sums, in ONNX Runtime too on a CPU without VNNI."""
    w = integers(np.int8, 65, 17)
    w[:, 0] = 127
    w[:, 16] = -128
    model = parse("(uint8[M,65] x) => (y) { y = MatMulInteger(x, w, zero) }", w=w, zero=np.uint8(3))
    inputs = np.full((1, 65), 255, np.uint8), integers(np.uint8, 7, 65)
    return Example(
        model, [{"x": x} for x in inputs], [[(x.astype(np.int32) - 3) @ w] for x in inputs]
    )


@RECIPES.add
def quant_conv_pairs_overflow_16_bits() -> Example:
    """As for the matrix product. Scales are powers of two, so float64 gives the exact result."""
    text = """(uint8[1,33,3,7] x) => (y) {
        y = QLinearConv(x, one, zero, w, one, centre, scale, middle) }"""
    w = integers(np.int8, 17, 33, 1, 1)
    x = integers(np.uint8, 1, 33, 3, 7) | 0xC0
    w[0] = 127
    w[16] = -128
    points = {"zero": np.uint8(0), "centre": np.int8(0), "middle": np.uint8(128)}
    model = parse(text, w=w, one=f32(1), scale=f32(8192), **points)
    sums = np.einsum("mc,nchw->nmhw", w[..., 0, 0].astype(np.float64), x)
    return Example(
        model, [{"x": x}], [[(np.rint(sums / 8192) + 128).clip(0, 255).astype(np.uint8)]]
    )


@RECIPES.add
def quant_conv_pads_with_the_zero_point() -> Example:
    text = """(uint8[1,3,H,W] q) => (y) {
        x = DequantizeLinear(q, step, zero) w = DequantizeLinear<axis=0>(kernel, steps)
        b = DequantizeLinear<axis=0>(bias, products)
        c = Conv<pads=[1,1,1,1]>(x, w, b) r = Relu(c) y = QuantizeLinear(r, out, floor) }"""
    steps = f32(2.0 ** RANDOM.randint(-7, -4, 7))
    scales = {"step": f32(1 / 16), "steps": steps, "products": steps / 16, "out": f32(0.25)}
    tensors = {"kernel": few(7, 3, 3, 3), "bias": few(7).astype(np.int32) * 50}
    model = parse(text, zero=np.uint8(100), floor=np.uint8(20), **scales, **tensors)
    return Example(model, [{"q": integers(np.uint8, 1, 3, *size)} for size in ((5, 17), (1, 1))])


@RECIPES.add
def quant_dynamic_range_includes_zero() -> Example:
    text = """(float[M,17] x) => (y, zero) {
        q, scale, zero = DynamicQuantizeLinear(x) sums = MatMulInteger(q, w, zero)
        real = Cast<to=1>(sums) y = Mul(real, scale) }"""
    levels = f32(RANDOM.randint(20, 256, (3, 17)))
    levels[0, 0] = 255
    mixed = levels - 100
    mixed[2, 16] = -100
    return Example(parse(text, w=few(17, 7)), [{"x": x / 8} for x in (levels, -levels[:1], mixed)])


@RECIPES.add
def quant_int4_rows_of_odd_length() -> Example:
    """Rows start in the middle of a byte, and the last block is short."""
    text = """(float[M,3] x) => (y) {
        w = DequantizeLinear<axis=1, block_size=16>(packed, scale) y = MatMul(x, w) }"""
    packed = RANDOM.randint(-8, 8, (3, 33)).astype(ml_dtypes.int4)
    model = parse(text, packed=packed, scale=np.abs(noise(3, 3)) / 4)
    return Example(model, [{"x": noise(rows, 3)} for rows in (1, 7)])
