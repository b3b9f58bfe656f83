"""Operators that ONNX Runtime has and onnx.reference lacks. The expected values are NumPy's."""

import numpy as np
from onnx.reference import ReferenceEvaluator

from harness.tensors import Array
from harness.tolerance import Norm

from ..example import Example, Examples, drawn
from ..syntax import contrib, parse
from ..values import f32, integers, noise, small_bytes, zeros

RECIPES = Examples()


def softmax(x: Array) -> Array:
    odds = np.exp(x - x.max(-1, keepdims=True))
    shares: Array = odds / odds.sum(-1, keepdims=True)
    return shares


def quantised(x: Array) -> Array:
    """`x` after a round trip through DynamicQuantizeLinear."""
    low = min(x.min(), 0)
    high = max(x.max(), 0)
    scale = (high - low) / np.float32(255) or np.float32(1)
    zero = np.rint(-low / scale)
    return f32((np.clip(np.rint(x / scale) + zero, 0, 255) - zero) * scale)


@RECIPES.add
def dynamically_quantised_lstm() -> Example:
    """What quantize_dynamic makes of any LSTM. The tolerance allows unrounded activations."""
    text = """(float[T,1,8] x) => (y) {
        y = com.microsoft.DynamicQuantizeLSTM<hidden_size=16, direction="forward">(
            x, w, r, b, "", "", "", "", scale, zero, scale, zero) }"""
    hidden = 16
    scale = f32([1 / 128])
    w = small_bytes(1, 8, 4 * hidden)
    r = small_bytes(1, hidden, 4 * hidden)
    x = noise(5, 1, 8)
    b = noise(1, 8 * hidden, scale=0.2)
    states = []
    h = c = zeros(1, hidden)
    for step in quantised(x):
        gates = (step @ w[0] + quantised(h) @ r[0]) * scale
        i, o, f, new = np.split(gates + sum(np.split(b[0], 2)), 4, axis=1)
        c = c / (1 + np.exp(-f)) + np.tanh(new) / (1 + np.exp(-i))
        h = np.tanh(c) / (1 + np.exp(-o))
        states.append(h[None])
    model = contrib(parse(text, 17, w=w, r=r, b=b, scale=scale, zero=np.zeros(1, np.int8)))
    return Example(model, [{"x": x}], [[f32(states)]], Norm(0.02))


@RECIPES.add
def quantised_attention() -> Example:
    """What quantize_dynamic makes of a BERT that ONNX Runtime's optimiser has fused."""
    text = """(uint8[B,S,16] x, int32[B,S] mask) => (y) {
        y = com.microsoft.QAttention<num_heads=2, unidirectional=0>(
            x, w, b, scale, scale, mask, zero, none) }"""
    mask = np.array([[1, 1, 1, 1, 0], [1, 1, 0, 0, 0]], np.int32)
    x = integers(np.uint8, *mask.shape, 16)
    w = small_bytes(16, 3 * 16)
    b = noise(3 * 16)
    packed = (f32(x) - 120) @ f32(w) / 128**2 + b
    q, k, v = packed.reshape(*mask.shape, 3, 2, 8).transpose(2, 0, 3, 1, 4)
    shares = softmax(np.where(mask[:, None, None], q @ k.swapaxes(2, 3) / np.sqrt(8), -1e4))
    y = f32((shares @ v).swapaxes(1, 2).reshape(x.shape))
    model = parse(text, 17, w=w, b=b, scale=f32(1 / 128), zero=np.uint8(120), none=np.int8(0))
    return Example(contrib(model), [{"x": x, "mask": mask}], [[y]])


@RECIPES.add
def retired_image_operators() -> Example:
    """The first node of the model zoo's Tiny YOLOv2, as first published."""
    text = "(float[1,3,4,4] x) => (y) { y = ImageScaler<scale=0.25, bias=[1.0,-2.0,0.5]>(x) }"
    x = noise(1, 3, 4, 4)
    return Example(parse(text, 8), [{"x": x}], [[x / 4 + f32([1, -2, 0.5])[:, None, None]]])


@RECIPES.add
def matrix_inverse() -> Example:
    model = contrib(parse("(float[5,2,2] x) => (y) { y = com.microsoft.Inverse(x) }", 13))
    x = noise(5, 2, 2, scale=0.3) + f32([[0, 3], [3, 0]])
    return Example(model, [{"x": x}], [[np.linalg.inv(x)]])


@RECIPES.add
def grid_sample_before_opset_16() -> Example:
    """Expects what onnx.reference gives for the standard operator, which replaced this one."""
    text = """(float[1,2,4,5] x, float[1,3,3,2] grid) => (y) {{
        y = {}<mode="{}", padding_mode="zeros", align_corners=0>(x, grid) }}"""
    example = drawn(contrib(parse(text.format("com.microsoft.GridSample", "bilinear"), 13)))
    standard = ReferenceEvaluator(parse(text.format("GridSample", "linear"), 20))
    example.expected = [list(standard.run(None, example.feeds[0]))]
    return example


@RECIPES.add
def text_pipeline() -> Example:
    """The front of skl2onnx's CountVectorizer."""
    text = """(string[N] x) => (y) {
        words = com.microsoft.Tokenizer<
            tokenexp="[a-zA-Z0-9_]+", mark=0, mincharnum=1, pad_value="#">(x)
        y = TfIdfVectorizer<mode="TF", min_gram_length=1, max_gram_length=1, max_skip_count=0,
            ngram_counts=[0], ngram_indexes=[0,1,2], pool_strings=["fox","red","whale"]>(words) }"""
    feed = {"x": np.array(["red fox, red!", "whale"], object)}
    return Example(contrib(parse(text, 17)), [feed], [[f32([[1, 2, 0], [0, 0, 1]])]])
