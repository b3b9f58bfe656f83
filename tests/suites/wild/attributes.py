"""Rare attributes and forms. The expected values follow from the operators' definitions."""

import numpy as np
from onnx import helper

from ..example import Example, Examples
from ..syntax import contrib, parse
from ..values import f32, i64, zeros

RECIPES = Examples()


@RECIPES.add
def opset_imported_twice() -> Example:
    """The highest version binds, so this Softmax is over the last axis."""
    model = parse("(float[1,2,2] x) => (y) { y = Softmax(x) }", 11)
    model.opset_import.append(helper.make_opsetid("", 13))
    model.ir_version = 8
    return Example(model, [{"x": zeros(1, 2, 2)}], [[zeros(1, 2, 2) + 0.5]])


@RECIPES.add
def resize_crop_to_one_pixel() -> Example:
    """An output of length 1 samples the middle of the region."""
    text = """(float[1,1,1,5] x) => (y) {
        y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize">(
            x, roi, "", sizes) }"""
    model = parse(text, 19, roi=f32([0] * 4 + [1] * 4), sizes=i64([1] * 4))
    return Example(model, [{"x": f32([[[[10, 20, 30, 40, 50]]]])}], [[f32([[[[30]]]])]])


@RECIPES.add
def mean_only_normalisation_of_opset_8() -> Example:
    text = "(float[1,1,1,2] x) => (y) { y = MeanVarianceNormalization<normalize_variance=0>(x) }"
    return Example(parse(text, 8), [{"x": f32([[[[0, 10]]]])}], [[f32([[[[-5, 5]]]])]])


@RECIPES.add
def causal_step_over_joined_keys() -> Example:
    """ONNX Runtime masks nothing for one query, so equal scores give the mean of the values."""
    text = """(float[1,1,4] q, float[1,4,4] k, float[1,4,4] v) => (y) {
        y = com.microsoft.MultiHeadAttention<num_heads=1, unidirectional=1>(q, k, v) }"""
    feed = {"q": zeros(1, 1, 4), "k": zeros(1, 4, 4), "v": f32(np.eye(4)[None])}
    return Example(contrib(parse(text)), [feed], [[zeros(1, 1, 4) + 0.25]])


@RECIPES.add
def microsoft_causal_convolution() -> Example:
    text = """(float[1,1,2] x, float[1,1,1] past) => (y, state) {
        y, state = com.microsoft.CausalConvWithState<ndim=1>(x, w, "", past) }"""
    feed = {"x": f32([[[1, 2]]]), "past": f32([[[7]]])}
    model = contrib(parse(text, w=f32([[[10, 1]]])))
    return Example(model, [feed], [[f32([[[71, 12]]]), f32([[[2]]])]])
