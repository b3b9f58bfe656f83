"""Ranks that a run decides, in models whose outputs have one rank all the same."""

import numpy as np

from ..example import Example, Examples, drawn
from ..syntax import parse
from ..values import f32, i64, noise

RECIPES = Examples()


@RECIPES.add
def squeeze_all_at_batch_one() -> Example:
    text = """(float[N,6,3,3] x) => (y) {
        pooled = GlobalAveragePool(x) features = Squeeze(pooled)
        scores = MatMul(features, w) y = Reshape(scores, rows) }"""
    return drawn(parse(text, w=noise(6, 4), rows=i64([-1, 4])), N=(3, 1))


@RECIPES.add
def squeeze_all_gives_a_scalar_score() -> Example:
    """The batch is open in the file, and is only ever 1, as in Microsoft's PLCMOS."""
    text = "(float[N,8] x) => (y) { score = MatMul(x, w) y = Squeeze(score) }"
    return drawn(parse(text, w=noise(8, 1)), N=(1, 1))


@RECIPES.add
def squeeze_all_of_one_detection() -> Example:
    """The data decides this size, so no flag can pin it."""
    text = """(float[6] scores, float[6,4] boxes) => (y) {
        kept = Greater(scores, half) where = NonZero(kept) index = Squeeze(where)
        picked = Gather(boxes, index) y = Reshape(picked, rows) }"""
    scores = [[1, 0, 1, 0, 0, 1], [0, 0, 1, 0, 0, 0]]
    feeds = [{"scores": f32(row), "boxes": noise(6, 4)} for row in scores]
    return Example(parse(text, half=f32(0.5), rows=i64([-1, 4])), feeds)


@RECIPES.add
def squeeze_if_in_every_block() -> Example:
    """What PyTorch writes for `v = tanh(v.squeeze(0)) + v0`, five times."""
    count = 5
    block = """size# = Shape<end=1>(v#) single# = Equal(size#, one)
        either# = If(single#) <then_branch = a () => (p#) { p# = Squeeze(v#, zero) },
                               else_branch = b () => (q#) { q# = Identity(v#) }>
        bent# = Tanh(either#) v@ = Add(bent#, v0) """
    body = "".join(block.replace("#", str(k)).replace("@", str(k + 1)) for k in range(count))
    text = f"(float[N,4] v0) => (v{count}) {{ {body} }}"
    return drawn(parse(text, one=i64([1]), zero=i64([0])), N=(1, 3))


@RECIPES.add
def loop_total_starts_as_a_scalar() -> Example:
    text = """(int64 trips, float[3] x) => (y) {
        y = Loop(trips, yes, zero) <body = body (int64 i, bool go, old) => (bool again, new) {
            again = Identity(go) new = Add(old, x) }> }"""
    feeds = [{"trips": i64(trips), "x": noise(3)} for trips in (1, 4)]
    return Example(parse(text, yes=np.array(True), zero=f32(0)), feeds)
