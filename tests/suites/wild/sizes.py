"""Open sizes that are hard to reason about."""

from ..example import Example, Examples, drawn
from ..syntax import parse
from ..values import i64, noise

RECIPES = Examples()


@RECIPES.add
def one_dimension_name_for_two_lengths() -> Example:
    """Exporters' users give source and target one name, and ONNX Runtime does not mind."""
    text = """(float[batch,seq,4] target, float[batch,seq,4] source) => (y) {
        keys = Transpose<perm=[0,2,1]>(source) scores = MatMul(target, keys)
        shares = Softmax(scores) y = MatMul(shares, source) }"""
    return Example(
        parse(text), [{"target": noise(1, n, 4), "source": noise(1, 5, 4)} for n in (5, 2)]
    )


@RECIPES.add
def reshape_size_is_zero_at_run_time() -> Example:
    """Without allowzero, a 0 copies the input's size however it was worked out."""
    text = """(float[N,6] x, float[M] like) => (y) {
        rows = Shape(like) shape = Concat<axis=0>(rows, rest) y = Reshape(x, shape) }"""
    return drawn(parse(text, rest=i64([2, 3])), N=(3, 3), M=(3, 0))


@RECIPES.add
def six_ceil_mode_pools_open() -> Example:
    """The size is just ceil(H / 64), but unless it is simplified each pool triples its formula."""
    pool = "MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>"
    nodes = " ".join(f"x{i + 1} = {pool}(x{i})" for i in range(6))
    return drawn(parse(f"(float[1,2,H,W] x0) => (x6) {{ {nodes} }}", 22), H=(128, 77), W=(64, 131))


@RECIPES.add
def sum_of_26_unnamed_batches() -> Example:
    """A tabular model with an input for each column. Each may broadcast against the rest."""
    inputs = ", ".join(f"float[?,1] x{i}" for i in range(26))
    nodes = " ".join(f"s{i} = Add({f's{i - 1}' if i > 1 else 'x0'}, x{i})" for i in range(1, 26))
    return Example(
        parse(f"({inputs}) => (s25) {{ {nodes} }}"), [{f"x{i}": noise(5, 1) for i in range(26)}]
    )


@RECIPES.add
def reduction_with_an_open_number_of_axes() -> Example:
    model = parse("(float[2,3,4] x, int64[A] axes) => (y) { y = ReduceSum<keepdims=1>(x, axes) }")
    return Example(model, [{"x": noise(2, 3, 4), "axes": i64(axes)} for axes in ([1], [0, 2])])
