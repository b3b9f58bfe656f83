"""Sequences of unequal parts."""

import numpy as np

from ..example import Example, Examples, drawn
from ..syntax import parse
from ..values import i64, noise

RECIPES = Examples()


@RECIPES.add
def repeat_rows_by_durations() -> Example:
    """How PyTorch exports repeat_interleave with a tensor of counts; the values are NumPy's."""
    text = """(float[N,4] x, int64[N] counts) => (y) {
        length = Shape(counts) ones = ConstantOfShape<value = int64[1] {1}>(length)
        rows = SplitToSequence(x, ones) times = SplitToSequence(counts, ones)
        trips = Size(counts) none = SequenceEmpty<dtype=1>()
        parts = Loop(trips, yes, none) <body = body (int64 i, bool go, seq(float) old)
            => (bool again, seq(float) new) {
                again = Identity(go) row = SequenceAt(rows, i) count = SequenceAt(times, i)
                shape = Concat<axis=0>(count, four) part = Expand(row, shape)
                new = SequenceInsert(old, part) }>
        y = ConcatFromSequence<axis=0>(parts) }"""
    feeds = [{"x": noise(len(c), 4), "counts": i64(c)} for c in ([2, 2, 2], [1, 3, 0, 2])]
    expected = [[np.repeat(feed["x"], feed["counts"], 0)] for feed in feeds]
    return Example(parse(text, yes=np.array(True), four=i64([4])), feeds, expected)


@RECIPES.add
def split_leaves_a_short_last_part() -> Example:
    text = "(float[T,4] x) => (y) { parts = SplitToSequence(x, three) y = SequenceAt(parts, last) }"
    return drawn(parse(text, three=i64(3), last=i64(-1)), T=(6, 7))
