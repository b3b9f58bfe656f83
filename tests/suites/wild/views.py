"""Kernels that read a tensor through a reversal, a reshape or a border."""

import numpy as np
from numpy.typing import ArrayLike

from ..example import Example, Examples, drawn
from ..syntax import parse
from ..values import INF, f32, i64, integers, small_bytes

RECIPES = Examples()


@RECIPES.add
def reversed_transpose_of_open_length() -> Example:
    """A transposing load with a negative stride that a run decides, and a tail of one row."""
    text = "(float[5,L] x) => (y) { t = Transpose(x) y = Slice(t, last, first, one, last) }"
    return drawn(parse(text, last=i64([-1]), first=i64([-100]), one=i64([1])), L=(17, 8, 3))


@RECIPES.add
def flip_then_broadcast_open() -> Example:
    """The stride across lanes is -1, or 0 if the run broadcasts."""
    text = """(float[N,A] x, float[N,B] z) => (y) {
        s = Slice(x, last, lowest, axis, back) y = Add(s, z) }"""
    model = parse(text, last=i64([-1]), lowest=i64([-(2**63)]), axis=i64([1]), back=i64([-1]))
    return drawn(model, N=(2, 3), A=(19, 1), B=(19, 9))


@RECIPES.add
def conv_transpose_keeps_infinity_in_its_window() -> Example:
    """Input 1 reaches only outputs 2 to 4."""
    model = parse(
        "(float[1,1,4] x) => (y) { y = ConvTranspose<strides=[2]>(x, w) }", w=f32([[[1, 2, 3]]])
    )
    return Example(
        model, [{"x": f32([[[1, INF, 1, 1]]])}], [[f32([[[1, 2, INF, INF, INF, 2, 4, 2, 3]]])]]
    )


# In the rest, an integer product reads its bytes through a view along the summed axis.


@RECIPES.add
def quant_product_of_merged_heads() -> Example:
    """Attention's output projection, as ONNX Runtime's QOperator format writes it."""
    text = """(uint8[1,4,S,16] x) => (y) {
        tokens = Transpose<perm=[0,2,1,3]>(x) rows = Reshape(tokens, shape)
        y = MatMulInteger(rows, w, zero) }"""
    model = parse(text, shape=i64([1, -1, 64]), w=small_bytes(64, 24), zero=np.uint8(100))
    return Example(model, [{"x": integers(np.uint8, 1, 4, length, 16)} for length in (5, 1, 19)])


@RECIPES.add
def quant_conv_of_mirrored_edges() -> Example:
    """A filter bank over a reflected signal. The last window reaches the right-hand padding."""
    text = """(uint8[2,1,100] x) => (y) {
        padded = Pad<mode="reflect">(x, pads) y = ConvInteger<strides=[8]>(padded, w, zero) }"""
    model = parse(text, pads=i64([0, 0, 8, 0, 0, 8]), w=small_bytes(12, 1, 16), zero=np.uint8(132))
    return Example(model, [{"x": integers(np.uint8, 2, 1, 100)}])


@RECIPES.add
def quant_classifier_of_flattened_image() -> Example:
    text = """(uint8[1,3,8,8] x) => (y) {
        image = QLinearConv(x, s, z, k, s, none, t, z) row = Flatten(image)
        y = MatMulInteger(row, w, z) }"""
    constants: dict[str, ArrayLike] = {
        "k": small_bytes(4, 3, 3, 3),
        "w": small_bytes(144, 10),
        "none": np.int8(0),
        "z": np.uint8(128),
    }
    model = parse(text, s=f32(1 / 64), t=f32(0.0713), **constants)
    return Example(model, [{"x": integers(np.uint8, 1, 3, 8, 8)}])
