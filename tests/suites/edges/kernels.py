"""Sizes and values that break vectorised kernels."""

import numpy as np

from harness.tensors import Array
from harness.tolerance import EXACT, Norm

from ..example import Example, Examples, drawn
from ..syntax import parse
from ..values import INF, NAN, RANDOM, f32, i64, noise, weights

RECIPES = Examples()

# Three data sets put each of 1, 7, 15, 17, 33 and 65 on either side of a vector width.
SMALL = (15, 7, 1)
LARGE = (17, 33, 65)


def everywhere(*values: float) -> Array:
    """Repeats values so that each reaches both a vector body and its tail."""
    return f32(np.resize(values, 64 + len(values)))


def each(operators: str, signature: str, arguments: str) -> str:
    """A graph with one output for each operator."""
    names = [f"y_{operator.split('<')[0]}" for operator in operators.split()]
    nodes = [
        f"{name} = {op}({arguments})" for name, op in zip(names, operators.split(), strict=True)
    ]
    return f"({signature}) => ({', '.join(names)}) {{ {' '.join(nodes)} }}"


@RECIPES.add
def tails_elementwise() -> Example:
    text = """(float[A] a, float[B] b) => (y, z, mask) {
        gate = Sigmoid(a) y = Mul(a, gate)
        e = Erf(b) mask = Greater(b, e) z = Where(mask, e, b) }"""
    return drawn(parse(text), A=SMALL, B=LARGE)


@RECIPES.add
def tails_matmul() -> Example:
    text = """(float[M,K] a, float[K,N] b, float[M,33] c) => (y, z, packed) {
        y = MatMul(a, b) z = Gemm<transA=1, transB=1>(b, a) packed = Gemm<transB=1>(c, w, bias) }"""
    model = parse(text, w=weights(65, 33), bias=noise(65))
    return drawn(model, M=SMALL, K=(33, 1, 17), N=(65, 17, 7))


@RECIPES.add
def tails_reductions() -> Example:
    """All values are negative, so a tail that is padded with zeros changes the maximum."""
    text = """(float[A,B] x) => (rows, columns, mean, top, where, soft) {
        size = Abs(x) low = Sub(minus, size)
        rows = ReduceSum(low, last) columns = ReduceSum(low, first) mean = ReduceMean(low)
        top = ReduceMax(low, last) where = ArgMax<axis=1>(low) soft = Softmax(low) }"""
    model = parse(text, minus=f32(-1), first=i64([0]), last=i64([-1]))
    return drawn(model, A=(65, 17, 7), B=(1, 15, 33))


@RECIPES.add
def tails_transpose_of_each_width() -> Example:
    text = """(float[A,B] x) => (floats, halves, longs, flags) {
        scaled = Mul(x, gain)
        h = Cast<to=10>(x) l = Cast<to=7>(scaled) f = Less(scaled, x)
        floats = Transpose(x) halves = Transpose(h) longs = Transpose(l) flags = Transpose(f) }"""
    return drawn(parse(text, gain=f32(64)), A=SMALL, B=LARGE)


@RECIPES.add
def broadcast_on_odd_axes() -> Example:
    text = """(float[3,1,5,1] a, float[7,1,17] b, float[5,1] c) => (y, z) {
        d = Sub(a, b) less = Less(c, a) y = Where(less, d, c) z = Max(a, b, c) }"""
    return drawn(parse(text))


@RECIPES.add
def broadcast_decided_at_run_time() -> Example:
    model = parse("(float[A,B] a, float[C,D] b) => (y) { d = Sub(a, b) y = Relu(d) }")
    return drawn(model, A=(7, 1, 7), B=(17, 17, 1), C=(7, 7, 1), D=(17, 1, 17))


@RECIPES.add
def matmul_broadcasts_and_vectors() -> Example:
    text = """(float[2,1,3,7] a, float[5,7,17] b, float[7] v) => (both, right, left, dot) {
        both = MatMul(a, b) right = MatMul(a, v) left = MatMul(v, b) dot = MatMul(v, v) }"""
    return drawn(parse(text))


@RECIPES.add
def conv_odd_channels() -> Example:
    text = """(float[N,3,H,W] x) => (y) {
        a = Conv<pads=[1,1,1,1]>(x, w1, b1) r = Relu(a) b = Conv(r, w2)
        y = Conv<pads=[1,1,1,1]>(b, w3) }"""
    kernels = {"w1": weights(17, 3, 3, 3), "w2": weights(33, 17, 1, 1), "w3": weights(1, 33, 3, 3)}
    return drawn(parse(text, b1=noise(17), **kernels), N=(1, 2, 1), H=(7, 1, 2), W=(15, 1, 33))


@RECIPES.add
def conv_grouped_and_depthwise() -> Example:
    text = """(float[1,15,H,W] x) => (y) {
        a = Conv<group=3, pads=[1,0,1,0]>(x, grouped)
        b = Conv<group=21, pads=[2,2,2,2], strides=[2,2]>(a, depthwise, bias)
        y = Conv<group=21, pads=[1,1,1,1]>(b, doubling) }"""
    kernels = {"grouped": weights(21, 5, 3, 1), "depthwise": weights(21, 1, 5, 5)}
    model = parse(text, doubling=weights(42, 1, 3, 3), bias=noise(21), **kernels)
    return drawn(model, H=(7, 2), W=(17, 3))


@RECIPES.add
def conv_dilated_strided_lopsided() -> Example:
    text = """(float[2,5,11,17] x) => (y, z) {
        y = Conv<dilations=[2,3], strides=[3,2], pads=[0,4,3,1]>(x, w)
        z = Conv<strides=[2,3], pads=[2,0,0,3]>(x, point, bias) }"""
    return drawn(parse(text, w=weights(7, 5, 3, 2), point=weights(9, 5, 1, 1), bias=noise(9)))


@RECIPES.add
def conv_1d_with_run_time_weights() -> Example:
    text = """(float[1,3,L] x, float[7,3,5] w, float[7] b) => (y) {
        y = Conv<pads=[8,0], dilations=[2]>(x, w, b) }"""
    return drawn(parse(text), L=(1, 15, 65))


@RECIPES.add
def conv_3d() -> Example:
    text = """(float[1,3,4,5,7] x) => (y) {
        c = Conv<pads=[1,0,1,0,1,1], strides=[1,2,1]>(x, w, b)
        y = MaxPool<kernel_shape=[2,1,3]>(c) }"""
    return drawn(parse(text, w=weights(5, 3, 2, 3, 3), b=noise(5)))


@RECIPES.add
def non_finite_through_clamps() -> Example:
    text = """(float[N] x) => (relu, clip, high, swapped, low) {
        relu = Relu(x) clip = Clip(x, zero, six)
        high = Max(x, six) swapped = Max(six, x) low = Min(x, zero) }"""
    x = everywhere(NAN, INF, -INF, -0.0, 7, -2, 3)
    return Example(parse(text, zero=f32(0), six=f32(6)), [{"x": x}])


@RECIPES.add
def non_finite_through_approximations() -> Example:
    model = parse(each("Exp Log Tanh Sigmoid Erf Sqrt", "float[N] x", "x"))
    special = everywhere(NAN, INF, -INF, -0.0, 0, -1, 2)
    extreme = everywhere(88, 89, -88, -104, 20, -20, 1e-30, 3e38, -3e38)
    return Example(model, [{"x": special}, {"x": extreme}])


@RECIPES.add
def non_finite_defeats_algebra() -> Example:
    text = """(float[N] x) => (times_zero, minus_self, over_self, same, flipped, unsigned) {
        times_zero = Mul(x, zero) minus_self = Sub(x, x) over_self = Div(x, x) same = Equal(x, x)
        negated = Neg(x) flipped = Reciprocal(negated)
        size = Abs(x) unsigned = Reciprocal(size) }"""
    return Example(parse(text, zero=f32(0)), [{"x": everywhere(NAN, INF, -INF, -0.0, 0, 4, -5)}])


@RECIPES.add
def softmax_of_extreme_rows() -> Example:
    x = noise(6, 17) + f32([[0], [1000], [-1000], [0], [0], [0]])
    x[3, 1:] = -INF
    x[4, 16] = 3e38
    x[5, 3] = NAN
    return Example(parse("(float[6,17] x) => (y) { y = Softmax(x) }"), [{"x": x}])


@RECIPES.add
def layer_norm_of_large_mean() -> Example:
    """Worked out in float64. The mean of squares less the squared mean cancels to noise here."""
    model = parse("(float[3,65] x) => (y) { y = LayerNormalization(x, gain) }", gain=f32([1] * 65))
    x = noise(3, 65) + f32([[3000], [-1000], [0]])
    centred = x - x.mean(1, np.float64, keepdims=True)
    y = f32(centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5))
    return Example(model, [{"x": x}], [[y]], Norm(2e-3))


@RECIPES.add
def attention_pattern_with_masked_rows() -> Example:
    """A row of the lowest float swamps the scores and gives a plain mean; -inf gives NaN."""
    text = """(float[1,2,5,8] q, float[1,2,17,8] k, float[1,2,17,8] v, float[5,17] mask) => (y) {
        keys = Transpose<perm=[0,1,3,2]>(k) raw = MatMul(q, keys) scores = Mul(raw, scale)
        masked = Add(scores, mask) p = Softmax(masked) y = MatMul(p, v) }"""
    example = drawn(parse(text, scale=f32(8**-0.5)))
    hidden = RANDOM.rand(5, 17) < 0.3
    hidden[1] = True
    hidden[3, :16] = True
    hidden[3, 16] = False
    fills = np.finfo(np.float32).min, -INF
    example.feeds = [example.feeds[0] | {"mask": f32(np.where(hidden, fill, 0))} for fill in fills]
    return example


@RECIPES.add
def attention_operator_with_masked_rows() -> Example:
    text = """(float[1,4,3,8] q, float[1,2,7,8] k, float[1,2,7,8] v, bool[3,7] mask) => (y) {
        y = Attention(q, k, v, mask) }"""
    example = drawn(parse(text, 23))
    example.feeds[0]["mask"] = np.arange(7) >= np.array([[2], [7], [6]])
    return example


@RECIPES.add
def int64_beyond_32_bits() -> Example:
    text = """(int64[N] a, int64[N] b) => (total, product, quotient, high, less, same, top) {
        total = Add(a, b) product = Mul(b, factor) quotient = Div(a, factor) high = Max(a, b)
        less = Less(a, b) same = Equal(a, b) top = ArgMax(a) }"""
    a = np.resize(i64([2**60, 2**60 + 1, 2**32, -(2**53) - 1, 2**31, 5, 2**32 + 7]), 19)
    b = np.resize(i64([2**33, 2**31 + 1, 0, -(2**35), 2**31, 2**32 + 5, 7]), 19)
    return Example(parse(text, factor=i64(1000003)), [{"a": a, "b": b}])


@RECIPES.add
def negative_integer_division() -> Example:
    text = """(int32[N] a, int32[N] b) => (quotient, modulo, remainder, quarter, wrapped) {
        quotient = Div(a, b) modulo = Mod(a, b) remainder = Mod<fmod=1>(a, b)
        quarter = Div(a, four) wrapped = Mod(a, four) }"""
    a = np.resize(np.array([7, -7, 6, -1, 0, -(2**31) + 1, 2**31 - 1], np.int32), 35)
    b = np.resize(np.array([2, -2, 3, -3, -1], np.int32), 35)
    return Example(parse(text, four=np.int32(4)), [{"a": a, "b": b}])


@RECIPES.add
def rounding_and_casts() -> Example:
    text = """(float[N] x) => (nearest, whole, through_int, through_half, flag) {
        nearest = Round(x) whole = Cast<to=6>(x) through_int = Cast<to=1>(whole)
        half = Cast<to=10>(x) through_half = Cast<to=1>(half) flag = Cast<to=9>(x) }"""
    x = everywhere(0.5, 1.5, 2.5, -0.5, -2.5, -1.9, 0.49999997, 2049, 2051, -0.0, 8388609)
    return Example(parse(text), [{"x": x}], tolerance=EXACT)


@RECIPES.add
def ties_take_the_first_index() -> Example:
    text = """(float[3,65] x) => (first, last, values, indices) {
        first = ArgMax<axis=1>(x) last = ArgMin<axis=1, select_last_index=1>(x)
        values, indices = TopK(x, k) }"""
    return Example(parse(text, k=i64([17])), [{"x": f32(RANDOM.randint(0, 6, (3, 65)))}])
