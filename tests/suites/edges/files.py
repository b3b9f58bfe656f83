"""Ordinary models, saved in the many ways that exporters and editing tools save them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..example import Example, Examples, drawn
from ..syntax import importing, parse
from ..values import f32, i64, noise, weights

RECIPES = Examples()


def layer(opset: int = 21) -> onnx.ModelProto:
    text = "(float[N,5] x) => (y) { p = MatMul(x, w) s = Add(p, b) y = Tanh(s) }"
    return parse(text, opset, w=weights(5, 3), b=noise(3))


def solved_layer() -> Example:
    example = drawn(layer(), N=(2, 7))
    w, b = map(numpy_helper.to_array, example.model.graph.initializer)
    example.expected = [[np.tanh(feed["x"] @ w + b)] for feed in example.feeds]
    return example


def list_initializers_first(model: onnx.ModelProto) -> onnx.ModelProto:
    for tensor in model.graph.initializer:
        value = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.insert(0, value)
    return model


def rename(example: Example, names: dict[str, str]) -> Example:
    graph = example.model.graph
    for item in [*graph.input, *graph.output, *graph.initializer]:
        item.name = names.get(item.name, item.name)
    for node in graph.node:
        for values in node.input, node.output:
            values[:] = [names.get(name, name) for name in values]
        node.name = node.output[0]
    example.feeds = [
        {names.get(k, k): array for k, array in feed.items()} for feed in example.feeds
    ]
    return example


def move_out(tensor: TensorProto, location: str, **place: int) -> bytes:
    """Points a tensor at another file, and returns the bytes that belong there."""
    raw = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **place}.items():
        tensor.external_data.add(key=key, value=str(value))
    return raw


@RECIPES.add
def initializers_as_inputs_ir3() -> Example:
    model = list_initializers_first(layer(8))
    model.ir_version = 3
    return drawn(model, N=(1, 4))


@RECIPES.add
def initializers_as_inputs_decide_a_shape() -> Example:
    text = "(float[2,6] x) => (y) { r = Reshape(x, shape) y = Mul(r, gain) }"
    return drawn(list_initializers_first(parse(text, 17, shape=i64([3, -1]), gain=noise(4))))


@RECIPES.add
def opset_7_attributes() -> Example:
    """Worked out with NumPy, because onnx.reference lacks this form of Upsample."""
    text = """(float[1,2,3,4] x) => (y) {
        clipped = Clip<min=-0.5, max=0.75>(x)
        padded = Pad<pads=[0,0,1,0,0,0,0,2], value=1.5>(clipped)
        large = Upsample<scales=[1.0,1.0,2.0,3.0]>(padded)
        cut = Slice<axes=[3], starts=[1], ends=[1000]>(large)
        y = Dropout<ratio=0.5>(cut) }"""
    x = noise(1, 2, 3, 4)
    padded = np.pad(x.clip(-0.5, 0.75), [(0, 0), (0, 0), (1, 0), (0, 2)], constant_values=1.5)
    return Example(parse(text, 7), [{"x": x}], [[padded.repeat(2, 2).repeat(3, 3)[..., 1:]]])


@RECIPES.add
def opset_9_attributes() -> Example:
    text = """(float[2,3,2,2] x) => (values, indices) {
        large = Upsample<mode="nearest">(x, scales)
        mean = ReduceMean<axes=[2], keepdims=0>(large)
        flat = Flatten(x)
        scores = Gemm<transB=1, alpha=0.5, beta=2.0>(flat, w, b)
        column = Unsqueeze<axes=[2]>(scores)
        joined = Concat<axis=2>(mean, column)
        total = ReduceSum<axes=[2], keepdims=0>(joined)
        values, indices = TopK<k=2>(total) }"""
    return drawn(parse(text, 9, scales=f32([1, 1, 2, 2]), w=weights(3, 12), b=noise(3)))


@RECIPES.add
def opset_11_attributes() -> Example:
    text = """(float[N,1,7] x) => (y, z) {
        flat = Squeeze<axes=[-2]>(x)
        left, right = Split<axis=-1, split=[2,5]>(flat)
        y = Unsqueeze<axes=[-1,0]>(left)
        z = ReduceMax<axes=[-1]>(right) }"""
    return drawn(parse(text, 11), N=(1, 3))


@RECIPES.add
def empty_name_is_an_absent_output() -> Example:
    text = """(float[2,3,6] x) => (y, inverse) {
        pooled, "" = MaxPool<kernel_shape=[2]>(x)
        kept, "" = Dropout(pooled)
        y, "", inverse = LayerNormalization(kept, gain, "") }"""
    return drawn(parse(text, gain=noise(5)))


@RECIPES.add
def unnamed_dimensions_are_independent() -> Example:
    model = parse("(float[?,?] a, float[?,3] b) => (y) { y = MatMul(a, b) }")
    return Example(model, [{"a": noise(m, k), "b": noise(k, 3)} for m, k in ((2, 5), (7, 1))])


@RECIPES.add
def minus_one_is_an_open_dimension() -> Example:
    model = parse("(float[-1,3,-1] x) => (float[-1,3,-1] y) { y = Softmax<axis=1>(x) }")
    return Example(model, [{"x": noise(2, 3, 5)}, {"x": noise(1, 3, 9)}])


@RECIPES.add
def dimension_names_are_free_text() -> Example:
    model = parse("(float[A,3] a, float[B,3] b) => (y) { y = Concat<axis=0>(a, b) }")
    example = drawn(model, A=(2, 1), B=(5, 1))
    for value, name in zip(
        example.model.graph.input, ("batch size", "past + 2*new//4"), strict=True
    ):
        value.type.tensor_type.shape.dim[0].dim_param = name
    return example


@RECIPES.add
def output_without_a_shape() -> Example:
    example = drawn(layer(), N=(2, 7))
    example.model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    return example


@RECIPES.add
def stale_value_info() -> Example:
    """The batch was opened by editing the input alone, and a deleted node left its entry behind."""
    example = drawn(layer(), N=(1, 6))
    graph = example.model.graph
    for name, shape in ("p", [1, 3]), ("s", [1, 3]), ("deleted", [9]):
        graph.value_info.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 3]))
    return example


@RECIPES.add
def wrong_value_info() -> Example:
    example = drawn(layer(), N=(2, 7))
    example.model.graph.value_info.append(
        helper.make_tensor_value_info("s", TensorProto.FLOAT, ["N", 8])
    )
    return example


@RECIPES.add
def duplicate_node_names() -> Example:
    """Node names have no effect on the result, but ONNX Runtime refuses a repeated one."""
    example = solved_layer()
    for node, name in zip(example.model.graph.node, ("dense", "", "dense"), strict=True):
        node.name = name
    return example


@RECIPES.add
def names_with_punctuation() -> Example:
    example = drawn(layer(), N=(2,))
    example.model.graph.name = example.model.doc_string = 'ends */ a "comment"\n#error \\'
    names = {"x": 'in "put":0 */', "w": "/layer.0/w\\", "b": "50%s {b}", "p": "line\nbreak"}
    return rename(example, names | {"s": "??/", "y": "größe/出力\\n"})


@RECIPES.add
def names_that_clash_as_identifiers() -> Example:
    text = """(float[3] a, float[3] b, float[3] c, float[3] d) => (e, f, g, h) {
        e = Sub(a, b) f = Sub(c, d) g = Mul(a, d) h = Mul(b, c) }"""
    names = ["a.b", "a_b", "int", "0", "return", "workspace", "type", "NULL"]
    return rename(drawn(parse(text)), dict(zip("abcdefgh", names, strict=True)))


@RECIPES.add
def nodes_out_of_order() -> Example:
    """Editing tools append nodes anywhere; onnx.reference needs them sorted."""
    example = solved_layer()
    example.model.graph.node.reverse()
    return example


@RECIPES.add
def default_domain_spelled_out() -> Example:
    """`ai.onnx` is the default domain's other name, which onnx.reference does not know."""
    example = solved_layer()
    for item in example.model.opset_import[0], example.model.graph.node[1]:
        item.domain = "ai.onnx"
    return example


@RECIPES.add
def unused_imports_inputs_and_nodes() -> Example:
    text = """(float[N] ignored, float[3] x, float[2] wasted) => (y) {
        dead = Exp(wasted) y = Neg(x) }"""
    model = parse(text, spare=noise(4))
    for domain in "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc", "org.example":
        importing(domain, 1, model)
    return drawn(model, N=(4, 0))


@RECIPES.add
def typed_fields_and_raw_data() -> Example:
    values: dict[str, list[float]] = {
        "FLOAT": [1.5, -2, 3e-3], "DOUBLE": [0.1, -7, 9], "FLOAT16": [0.5, -3.25, 1000],
        "BFLOAT16": [0.5, -3.25, 1024], "INT8": [-128, 127, -1], "UINT16": [65535, 0, 9],
        "INT64": [-5, 2**40, 0], "UINT32": [2**32 - 1, 1, 0], "BOOL": [True, False, True],
    }  # fmt: skip
    names = [f"{kind}_{form}" for kind in values for form in ("typed", "raw")]
    nodes = " ".join(f"{n}_f = Cast<to=1>({n}) {n}_y = Mul({n}_f, x)" for n in names)
    model = parse(f"(float[3] x) => ({', '.join(f'{n}_y' for n in names)}) {{ {nodes} }}")
    for kind, items in values.items():
        typed = helper.make_tensor(f"{kind}_typed", getattr(TensorProto, kind), [3], items)
        raw = numpy_helper.from_array(numpy_helper.to_array(typed), f"{kind}_raw")
        model.graph.initializer.extend([typed, raw])
    return drawn(model)


@RECIPES.add
def external_data_at_odd_offsets() -> Example:
    example = drawn(layer(), N=(2, 7))
    w, b = example.model.graph.initializer
    first = move_out(b, "model.onnx.data", offset=3, length=12)
    second = move_out(w, "model.onnx.data", offset=4097, length=60)
    filler = b"\xff"
    example.files["model.onnx.data"] = (filler * 3 + first).ljust(4097, filler) + second + filler
    return example


@RECIPES.add
def external_data_file_per_tensor() -> Example:
    example = drawn(layer(), N=(2, 7))
    for tensor, location in zip(
        example.model.graph.initializer, ("layer 0.weight", "parts/bias"), strict=True
    ):
        example.files[location] = move_out(tensor, location)
    return example


@RECIPES.add
def sparse_constants() -> Example:
    """Indices are either flat or coordinates; onnx.reference cannot load them."""
    model = parse("(float[2,3] x) => (y) { s = Add(x, flat) y = Add(s, paired) }")
    values = numpy_helper.from_array(f32([4, -7]), "flat")
    flat, paired = (
        helper.make_sparse_tensor(values, numpy_helper.from_array(i64(indices)), [2, 3])
        for indices in ([1, 5], [[0, 2], [1, 0]])
    )
    model.graph.sparse_initializer.append(flat)
    model.graph.node.insert(0, helper.make_node("Constant", [], ["paired"], sparse_value=paired))
    x = noise(2, 3)
    return Example(model, [{"x": x}], [[x + f32([[0, 4, 4], [-7, 0, -7]])]])


@RECIPES.add
def constant_value_forms() -> Example:
    text = """(float[6] x) => (y) {
        gain = Constant<value_float=2.5>()
        bias = Constant<value_floats=[1.0, -2.0, 3.0]>()
        row = Constant<value_int=-1>()
        shape = Constant<value_ints=[2, 3]>()
        rows = Reshape(x, shape) last = Gather(rows, row) scaled = Mul(last, gain)
        y = Add(scaled, bias) }"""
    return drawn(parse(text))


@RECIPES.add
def local_functions() -> Example:
    """A local Relu is not the standard one; onnx.reference cannot pass an attribute two deep."""
    text = """(float[N,3] x) => (y) {
        t = local.Block<slope=0.5>(x) u = local.Block<slope=-2.0>(t) y = Add(t, u) }"""
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    functions = [
        "Relu <leak> (x) => (y) { y = LeakyRelu<alpha: float = @leak>(x) }",
        "Block <slope> (y) => (x) { t = local.Relu<leak: float = @slope>(y) x = Sin(t) }",
    ]
    model = importing("local", 1, parse(text))
    model.functions.extend(onnx.parser.parse_function(header + body) for body in functions)
    inputs = noise(1, 3), noise(6, 3)
    firsts = [np.sin(np.maximum(x, x / 2)) for x in inputs]
    expected = [[t + np.sin(np.maximum(t, -2 * t))] for t in firsts]
    return Example(model, [{"x": x} for x in inputs], expected)


@RECIPES.add
def one_value_as_several_outputs() -> Example:
    text = """(float[N] x) => (y, copy, twin, y) { y = Exp(x) copy = Identity(y) twin = Exp(x) }"""
    return drawn(parse(text), N=(3, 17))


@RECIPES.add
def constant_outputs() -> Example:
    text = "(float[2,3] x) => (table, folded, shape) { folded = Neg(table) shape = Shape(x) }"
    return drawn(parse(text, table=noise(5)))


@RECIPES.add
def no_inputs() -> Example:
    text = "() => (y) { y = Range(start, limit, step) }"
    return Example(parse(text, start=i64(10), limit=i64(-3), step=i64(-4)), [{}])


@RECIPES.add
def scalars() -> Example:
    text = """(float a, float[N] x) => (y, less, count, row) {
        total = ReduceSum<keepdims=0>(x) y = Mul(total, a) less = Less(y, a) count = Size(x)
        row = Unsqueeze(y, zero) }"""
    return drawn(parse(text, zero=i64([0])), N=(1, 9))


@RECIPES.add
def zero_size_tensors() -> Example:
    text = """(float[N,3] past, float[2,3] x) => (joined, projected, total, gram) {
        joined = Concat<axis=0>(past, x, nothing)
        product = MatMul(past, w) projected = Softmax(product)
        total = ReduceSum(past, zero)
        columns = Transpose(past) gram = MatMul(columns, past) }"""
    return drawn(parse(text, nothing=noise(0, 3), w=noise(3, 5), zero=i64([0])), N=(0, 4))
