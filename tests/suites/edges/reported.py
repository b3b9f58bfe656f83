"""Faults that users have reported against other ONNX runtimes and compilers."""

import numpy as np

from harness.tolerance import EachElement

from ..example import Example, Examples, drawn
from ..syntax import parse
from ..values import f32, i64, noise, weights

RECIPES = Examples()


@RECIPES.add
def average_pool_overhang() -> Example:
    """The last window holds one value and two pads, so it divides by 3; onnx.reference differs."""
    model = parse("""(float[1,1,8] x) => (y) {
        y = AveragePool<kernel_shape=[5], strides=[3], pads=[2,2], ceil_mode=1,
                        count_include_pad=1>(x) }""")
    x = f32([[[2, 4, 6, 8, 10, 12, 14, 16]]])
    return Example(model, [{"x": x}], [[f32([[[12 / 5, 40 / 5, 52 / 5, 16 / 3]]])]])


@RECIPES.add
def pool_window_starts_in_padding() -> Example:
    window = "<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>"
    text = f"(float[1,3,H,W] x) => (a, m) {{ a = AveragePool{window}(x) m = MaxPool{window}(x) }}"
    return drawn(parse(text, 22), H=(7, 4), W=(3, 9))


@RECIPES.add
def resize_nearest_is_not_replication() -> Example:
    text = """(float[1,2,3,5] x) => (down, up) {
        down = Resize<mode="nearest", nearest_mode="floor">(x, "", scales)
        up = Resize<mode="nearest", nearest_mode="ceil">(x, "", scales) }"""
    return drawn(parse(text, scales=f32([1, 1, 4, 2])))


@RECIPES.add
def resize_nearest_ties() -> Example:
    """By exact arithmetic: outputs 1 and 4 fall on 6.5 and 20.5, which a rounded scale misses."""
    text = """(float[1,1,1,28] x) => (up, down) {
        up = Resize<mode="nearest", nearest_mode="round_prefer_ceil">(x, "", "", sizes)
        down = Resize<mode="nearest", nearest_mode="round_prefer_floor">(x, "", "", sizes) }"""
    x = noise(1, 1, 1, 28)
    expected = [x[..., [2, 7, 11, 16, 21, 25]], x[..., [2, 6, 11, 16, 20, 25]]]
    return Example(parse(text, sizes=i64([1, 1, 1, 6])), [{"x": x}], [expected])


@RECIPES.add
def slice_backwards() -> Example:
    text = """(float[2,N] x) => (run, strided, empty, flipped) {
        run = Slice(x, eleven, three, axis, back)
        strided = Slice(x, eleven, zero, axis, leap)
        empty = Slice(x, zero, three, axis, back)
        flipped = Slice(x, highest, lowest, axis, back) }"""
    values = {"zero": 0, "three": 3, "eleven": 11, "axis": 1, "back": -1, "leap": -4}
    values |= {"highest": 2**63 - 1, "lowest": -(2**63)}
    return drawn(parse(text, **{k: i64([v]) for k, v in values.items()}), N=(13, 6, 33))


@RECIPES.add
def softmax_flattens_before_opset_13() -> Example:
    """These opsets treat all axes from `axis` (default 1) as one; onnx.reference does not."""
    text = """(float[3,2,5] x) => (soft, log, hard) {
        soft = Softmax(x) log = LogSoftmax(x) hard = Hardmax(x) }"""
    x = noise(3, 2, 5)
    soft = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    hard = f32(x == x.max((1, 2), keepdims=True))
    return Example(parse(text, 11), [{"x": x}], [[soft, np.log(soft), hard]])


@RECIPES.add
def conv_same_with_dilation() -> Example:
    """The dilated kernel spans 4, so the pads are 1, 2 or 2, 1. ONNX Runtime refuses this."""
    text = """(float[1,1,6] x) => (upper, lower) {
        upper = Conv<auto_pad="SAME_UPPER", dilations=[3]>(x, w)
        lower = Conv<auto_pad="SAME_LOWER", dilations=[3]>(x, w) }"""
    expected = [f32([[[30, 41, 52, 63, 4, 5]]]), f32([[[20, 30, 41, 52, 63, 4]]])]
    return Example(
        parse(text, w=f32([[[1, 10]]])), [{"x": f32([[[1, 2, 3, 4, 5, 6]]])}], [expected]
    )


@RECIPES.add
def empty_name_is_an_absent_input() -> Example:
    text = """(float[3,5] x) => (total, same, capped, floored) {
        total = ReduceSum(x, "")
        same = ReduceSum<noop_with_empty_axes=1>(x, "")
        capped = Clip(x, "", bound)
        floored = Clip(x, bound, "") }"""
    return drawn(parse(text, bound=f32(0.25)))


@RECIPES.add
def lstm_skips_optional_inputs() -> Example:
    text = """(float[T,2,3] x, float[1,2,5] h0, float[1,2,5] c0) => (h) {
        "", h = LSTM<hidden_size=5>(x, w, r, "", "", h0, c0) }"""
    return drawn(parse(text, w=noise(1, 20, 3), r=noise(1, 20, 5, scale=0.4)), T=(4, 1))


@RECIPES.add
def relu_then_clip_float64() -> Example:
    text = "(double[3,7] x) => (y) { r = Relu(x) y = Clip(r, low, high) }"
    example = drawn(parse(text, 14, low=np.array(-0.4), high=np.array(0.7)))
    example.tolerance = EachElement(rtol=1e-12, atol=0)
    return example


@RECIPES.add
def pool_read_before_and_after_relu() -> Example:
    text = """(float[1,5,9,7] x) => (y) {
        lowered = Sub(x, one)
        pooled = MaxPool<kernel_shape=[2,2]>(lowered)
        positive = Relu(pooled)
        y = Add(pooled, positive) }"""
    return drawn(parse(text, one=f32(1)))


@RECIPES.add
def no_op_read_only_by_a_branch() -> Example:
    text = """(float[7] x, bool flag) => (y) {
        cast = Cast<to=1>(x)
        same = Identity(x)
        y = If(flag) <then_branch = a () => (float[7] p) { p = Neg(cast) },
                      else_branch = b () => (float[7] q) { q = Abs(same) }> }"""
    return Example(parse(text), [{"x": noise(7), "flag": np.array(flag)} for flag in (True, False)])


@RECIPES.add
def input_is_also_an_output() -> Example:
    text = "(float[N,3] x) => (x, y) { folded = Transpose(w) y = MatMul(x, folded) }"
    return drawn(parse(text, w=weights(5, 3)), N=(2, 9))
