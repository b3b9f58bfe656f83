"""Graph shapes that break fusion, memory planning and reasoning about open dimensions."""

import numpy as np
from numpy.typing import ArrayLike

from harness.tolerance import Norm

from ..example import Example, Examples, drawn
from ..syntax import parse
from ..values import f32, i64, noise, weights

RECIPES = Examples()


@RECIPES.add
def fused_value_is_also_an_output() -> Example:
    text = """(float[1,3,7,9] x) => (conv, normal, y) {
        conv = Conv<pads=[1,1,1,1]>(x, w)
        normal = BatchNormalization(conv, gain, bias, mean, variance) y = Relu(normal) }"""
    statistics = {
        "gain": noise(17),
        "bias": noise(17),
        "mean": noise(17),
        "variance": noise(17) ** 2 + 1,
    }
    return drawn(parse(text, w=weights(17, 3, 3, 3), **statistics))


@RECIPES.add
def fused_pattern_has_a_second_consumer() -> Example:
    text = """(float[N,17] x) => (y) {
        p = MatMul(x, w) h = Add(p, bias)
        scaled = Div(h, root) e = Erf(scaled) gate = Add(e, one) g = Mul(h, gate)
        gelu = Mul(g, half) y = Sum(gelu, e, p) }"""
    constants = {"root": f32(2**0.5), "one": f32(1), "half": f32(0.5)}
    return drawn(parse(text, w=weights(17, 33), bias=noise(33), **constants), N=(1, 7))


@RECIPES.add
def almost_a_known_pattern() -> Example:
    """LayerNorm over the wrong axis, SiLU of another value, and a bias along the width."""
    text = """(float[1,7,7,7] x) => (normal, gated, shifted) {
        mean = ReduceMean<axes=[1]>(x) centred = Sub(x, mean) square = Pow(centred, two)
        variance = ReduceMean<axes=[-1]>(square) safe = Add(variance, two) spread = Sqrt(safe)
        normal = Div(centred, spread)
        gate = Sigmoid(centred) gated = Mul(x, gate)
        conv = Conv(x, w) shifted = Add(conv, bias) }"""
    return drawn(parse(text, 13, two=f32(2), w=weights(7, 7, 1, 1), bias=noise(7)))


@RECIPES.add
def one_weight_in_several_layouts() -> Example:
    text = """(float[3,17] x, int64[2] rows) => (scaled, plain, transposed, picked) {
        p = MatMul(x, w) scaled = Mul(p, gain) plain = Gemm(scaled, w)
        transposed = Gemm<transB=1>(x, w) picked = Gather(w, rows) }"""
    model = parse(text, w=weights(17, 17), gain=noise(17))
    return Example(model, [{"x": noise(3, 17), "rows": i64([-17, 16])}])


@RECIPES.add
def writing_in_place_would_spoil_a_view() -> Example:
    text = """(float[17,17] x) => (symmetric, joined) {
        a = Tanh(x) view = Reshape(a, shape) flipped = Transpose(a) symmetric = Add(a, flipped)
        changed = ScatterND(view, places, updates) joined = Concat<axis=0>(view, changed, view) }"""
    return drawn(parse(text, shape=i64([-1]), places=i64([[0], [-1]]), updates=f32([9, 8])))


@RECIPES.add
def reshape_from_open_dimensions() -> Example:
    text = """(float[B,T,12] x) => (y, positions) {
        shape = Shape(x) b = Gather(shape, zero) t = Gather(shape, one)
        batch = Unsqueeze(b, front) time = Unsqueeze(t, front)
        split = Concat<axis=0>(batch, time, heads) parts = Reshape(x, split)
        by_head = Transpose<perm=[0,2,1,3]>(parts)
        rows = Mul(batch, three) merged = Concat<axis=0>(rows, rest) y = Reshape(by_head, merged)
        range = Range(zero, t, one) both = Concat<axis=0>(batch, time)
        positions = Expand(range, both) }"""
    constants: dict[str, ArrayLike] = {
        "zero": 0,
        "one": 1,
        "three": 3,
        "front": [0],
        "heads": [3, -1],
        "rest": [-1, 4],
    }
    model = parse(text, **{name: i64(value) for name, value in constants.items()})
    return drawn(model, B=(1, 3, 2), T=(7, 1, 17))


@RECIPES.add
def shape_comes_from_an_input() -> Example:
    text = """(float[N] x, int64[2] shape, int64[2] repeats) => (y) {
        matrix = Reshape(x, shape) y = Tile(matrix, repeats) }"""
    sets = (6, [2, -1], [1, 2]), (15, [5, 3], [3, 1]), (4, [0, 1], [0, 2])
    feeds = [{"x": noise(n), "shape": i64(s), "repeats": i64(r)} for n, s, r in sets]
    return Example(parse(text), feeds)


@RECIPES.add
def if_branches_differ_in_size() -> Example:
    text = """(float[N] x, bool outer, bool inner) => (y) {
        e = Exp(x)
        chosen = If(outer) <
            then_branch = a () => (float[?] p) {
                p = If(inner) <
                    then_branch = c () => (float[?] r) { r = Concat<axis=0>(e, x, w) },
                    else_branch = d () => (float[?] s) { s = Identity(w) }> },
            else_branch = b () => (float[?] q) { q = Identity(e) }>
        y = Softmax(chosen) }"""
    sets = (7, True, True), (3, True, False), (17, False, True)
    feeds = [{"x": noise(n), "outer": np.array(a), "inner": np.array(b)} for n, a, b in sets]
    return Example(parse(text, w=noise(2)), feeds)


@RECIPES.add
def if_guards_a_branch_that_would_fail() -> Example:
    text = """(float[N] x) => (y) {
        count = Size(x) enough = Greater(count, five)
        y = If(enough) <then_branch = a () => (float p) { p = Gather(x, five) },
                        else_branch = b () => (float q) { q = ReduceSum<keepdims=0>(x) }> }"""
    return drawn(parse(text, five=i64(5)), N=(9, 2))


@RECIPES.add
def loop_swaps_state_and_reads_outer_values() -> Example:
    text = """(float[7] x, int64 trips) => (a, b) {
        step = Tanh(x)
        a, b = Loop(trips, yes, x, step) <body = body (int64 i, bool go, float[7] p, float[7] q)
            => (bool again, float[7] new_p, float[7] new_q) {
                again = Identity(go) new_p = Add(q, step) new_q = Identity(p) }> }"""
    feeds = [{"x": noise(7), "trips": i64(trips)} for trips in (5, 0, 2)]
    return Example(parse(text, yes=np.array(True)), feeds)


@RECIPES.add
def loop_grows_until_the_data_says_stop() -> Example:
    """The state doubles until it sums to 100; onnx.reference gives `sums` an extra axis."""
    text = """(float[N] x) => (y, sums) {
        y, sums = Loop("", yes, x) <body = body (int64 i, bool go, float[?] old)
            => (bool again, float[?] new, float total) {
                new = Concat<axis=0>(old, old) total = ReduceSum<keepdims=0>(new)
                again = Less(total, limit) }> }"""
    small = f32([0.5, 1, 2])
    large = f32([70])
    expected = [[np.tile(small, 32), f32([7, 14, 28, 56, 112])], [np.tile(large, 2), f32([140])]]
    model = parse(text, yes=np.array(True), limit=f32(100))
    return Example(model, [{"x": small}, {"x": large}], expected)


@RECIPES.add
def loop_grows_for_1000_steps() -> Example:
    """Asking for just enough memory at each step would take 1,000 retries."""
    text = """(float[1] x, float limit) => (y) {
        y = Loop("", yes, x) <body = body (int64 i, bool go, float[?] old)
            => (bool again, float[?] new) {
                new = Concat<axis=0>(old, x) total = ReduceSum<keepdims=0>(new)
                again = Less(total, limit) }> }"""
    feed = {"x": f32([1]), "limit": f32(1001)}
    return Example(parse(text, yes=np.array(True)), [feed], [[np.ones(1001, np.float32)]])


@RECIPES.add
def nonzero_feeds_later_nodes() -> Example:
    text = """(float[N,5] x, float[N] score) => (y, again) {
        keep = Greater(score, zero) found = NonZero(keep) rows = Transpose(found)
        picked = GatherND(x, rows) y = MatMul(picked, w)
        positive = Greater(y, zero) again = NonZero(positive) }"""
    scores = noise(33), f32([-1] * 7), f32([1] * 65)
    feeds = [{"x": noise(len(score), 5), "score": score} for score in scores]
    return Example(parse(text, zero=f32(0), w=noise(5, 3)), feeds)


@RECIPES.add
def chain_of_2000_nodes() -> Example:
    """Each round of four nodes forgets little, so a dropped node shows in the result."""
    steps = "Add(v{}, step)", "Transpose(v{})", "Mul(v{}, gain)", "Neg(v{})"
    nodes = " ".join(f"v{i + 1} = {steps[i % 4].format(i)}" for i in range(2000))
    text = f"(float[N,N] v0, float[N] step) => (v2000) {{ {nodes} }}"
    example = drawn(parse(text, gain=f32(0.999)), N=(3, 17))
    example.tolerance = Norm(1e-4)
    return example


@RECIPES.add
def ladder_of_shared_values() -> Example:
    """Every value is read twice, so inlining or walking without memory takes 2^60 steps."""
    rung = "s{0} = Sin(v{0}) t{0} = Mul(s{0}, gain) v{1} = Add(v{0}, t{0})"
    nodes = " ".join(rung.format(i, i + 1) for i in range(60))
    return drawn(parse(f"(float[17] v0) => (v60) {{ {nodes} }}", gain=f32(0.02)))
