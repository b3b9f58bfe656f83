"""Classical models in the ai.onnx.ml domain, laid out as their converters write them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from harness.tensors import Array
from harness.tolerance import EXACT

from ..example import Example, Examples
from ..syntax import ML, importing, parse
from ..values import INF, NAN, f32, i64, noise

RECIPES = Examples()


@dataclass(frozen=True)
class Branch:
    feature: int
    mode: str
    threshold: float
    true: "Tree"
    false: "Tree"
    missing_is_true: bool = False


Tree = Branch | list[float]  # a leaf holds one weight for each target or class


def ml_node(operator: str, inputs: str, outputs: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(operator, inputs.split(), outputs.split(), domain=ML, **attributes)


def ml_model(signature: str, *nodes: onnx.NodeProto, version: int = 3) -> onnx.ModelProto:
    model = parse(signature + " {}")
    model.graph.node.extend(nodes)
    return importing(ML, version, model)


def forest(kind: str, *trees: Tree) -> dict[str, list[Any]]:
    """Attributes of a TreeEnsembleRegressor (kind `target`) or Classifier (kind `class`)."""
    nodes = []
    leaves = []
    for number, tree in enumerate(trees):
        queue = [tree]
        for index, item in enumerate(queue):
            if isinstance(item, Branch):
                test = item.feature, f"BRANCH_{item.mode}", float(item.threshold)
                links = len(queue), len(queue) + 1, int(item.missing_is_true)
                nodes.append((number, index, *test, *links))
                queue += [item.true, item.false]
            else:
                nodes.append((number, index, 0, "LEAF", 0.0, 0, 0, 0))
                leaves += [(number, index, i, float(weight)) for i, weight in enumerate(item)]
    fields = "treeids nodeids featureids modes values truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in [*fields.split(), "missing_value_tracks_true"]]
    names += [f"{kind}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*leaves, strict=False)]
    return {name: list(column) for name, column in zip(names, columns, strict=True)}


def regressor(*trees: Tree, n_targets: int = 1, **attributes: Any) -> onnx.ModelProto:
    attributes |= forest("target", *trees)
    node = ml_node("TreeEnsembleRegressor", "x", "y", n_targets=n_targets, **attributes)
    return ml_model("(float[N,2] x) => (y)", node)


def classifier(*trees: Tree, **attributes: Any) -> onnx.ModelProto:
    attributes |= forest("class", *trees)
    node = ml_node("TreeEnsembleClassifier", "x", "label scores", **attributes)
    return ml_model("(float[N,2] x) => (label, scores)", node)


def zip_map(model: onnx.ModelProto, key: int, **labels: Any) -> onnx.ModelProto:
    model.graph.node.append(ml_node("ZipMap", "scores", "probability", **labels))
    row = helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    output = helper.make_value_info("probability", helper.make_sequence_type_proto(row))
    model.graph.output[1].CopyFrom(output)
    return model


def strings(values: list[str]) -> Array:
    return np.array(values, object)


def grid(*values: float) -> Array:
    return f32([(a, b) for a in values for b in values])


@RECIPES.add
def ml_zipmap_with_integer_labels() -> Example:
    """A softmax of the linear scores; onnx.reference has no ZipMap."""
    labels = [-1, 4, 2**40]
    w = noise(3, 4)
    b = noise(3)
    node = ml_node(
        "LinearClassifier", "x", "label scores", classlabels_ints=labels, post_transform="SOFTMAX",
        coefficients=w.ravel().tolist(), intercepts=b.tolist(), multi_class=1,
    )  # fmt: skip
    model = ml_model("(float[?,4] x) => (label, scores)", node, version=1)
    feeds = [{"x": noise(rows, 4)} for rows in (1, 17)]
    odds = [np.exp(feed["x"] @ w.T + b) for feed in feeds]
    expected = [[i64(labels)[o.argmax(1)], o / o.sum(1, keepdims=True)] for o in odds]
    return Example(zip_map(model, TensorProto.INT64, classlabels_int64s=labels), feeds, expected)


@RECIPES.add
def ml_zipmap_with_string_labels() -> Example:
    """Each row is its leaf; onnx.reference has no ZipMap."""
    labels = ["cat", 'dog "big"', "émeu"]
    leaves: list[list[float]] = [[0.5, 0.25, 0.25], [0, 1, 0], [0.1, 0.2, 0.7]]
    tree = Branch(0, "LEQ", 0, leaves[0], Branch(1, "LEQ", 0, leaves[1], leaves[2]))
    model = classifier(tree, classlabels_strings=labels)
    model = zip_map(model, TensorProto.STRING, classlabels_strings=labels)
    return Example(model, [{"x": f32([[0, 5], [1, 0], [1, 1]])}], [[strings(labels), f32(leaves)]])


@RECIPES.add
def ml_label_encoder_on_strings() -> Example:
    keys = ["red", "re", "Red", "", "rød"]
    encode = ml_node(
        "LabelEncoder", "x", "code", keys_strings=keys, values_int64s=range(5), default_int64=-9
    )
    decode = ml_node(
        "LabelEncoder", "code", "word", keys_int64s=[0, 3, 4], values_strings=["stop", "", "rouge"],
        default_string="other",
    )  # fmt: skip
    model = ml_model("(string[N] x) => (code, word)", encode, decode)
    return Example(model, [{"x": strings([*keys, "redder", "r" * 300])}, {"x": strings(["red"])}])


@RECIPES.add
def ml_one_hot_strings_beside_numbers() -> Example:
    model = ml_model(
        "(string[N] city, float[N,2] sizes) => (y)",
        ml_node("OneHotEncoder", "city", "hot", cats_strings=["Oslo", "São Paulo", ""], zeros=1),
        ml_node("Imputer", "sizes", "whole", imputed_value_floats=[3.0, -1.0],
                replaced_value_float=NAN),
        ml_node("Scaler", "whole", "scaled", offset=[1.0, 2.0], scale=[0.5, 4.0]),
        helper.make_node("Concat", ["hot", "scaled"], ["row"], axis=1),
        ml_node("LinearRegressor", "row", "y", coefficients=noise(5).tolist(), intercepts=[0.5]),
    )  # fmt: skip
    sizes = f32([[1.0, NAN], [NAN, 2.0], [0.0, 0.0], [5.0, 6.0]])
    return Example(model, [{"city": strings(["São Paulo", "unseen", "", "Oslo"]), "sizes": sizes}])


@RECIPES.add
def ml_tree_branch_modes() -> Example:
    modes = "LEQ", "LT", "GTE", "GT", "EQ", "NEQ"
    trees = [Branch(i % 2, mode, 0.1, [2**i], [0]) for i, mode in enumerate(modes)]
    below, above = np.nextafter(f32(0.1), f32([0, 1]))
    return Example(regressor(*trees), [{"x": grid(below, 0.1, above, -INF, INF)}])


@RECIPES.add
def ml_tree_missing_values() -> Example:
    tests = [(mode, track) for mode in ("LEQ", "LT", "GTE", "GT", "EQ") for track in (False, True)]
    trees = [Branch(0, mode, 1, [2**i], [0], track) for i, (mode, track) in enumerate(tests)]
    deep = Branch(1, "LEQ", 0, Branch(0, "GT", 1, [1024], [2048], True), [4096])
    feeds = [{"x": grid(NAN, -1, 1, 2)}, {"x": f32([[NAN, NAN]])}]
    return Example(regressor(*trees, deep), feeds, tolerance=EXACT)


@RECIPES.add
def ml_tree_leaves_and_a_deep_chain() -> Example:
    chain: Tree = [100, -100]
    for depth in range(70):
        chain = Branch(depth % 2, "GT", depth, [depth, -depth / 2], chain)
    model = regressor(
        [3, 4],
        chain,
        [-1, 0.5],
        n_targets=2,
        aggregate_function="AVERAGE",
        base_values=[10.0, 20.0],
    )
    return Example(model, [{"x": grid(-1, 0.5, 1.5, 33, 64.5, 80)}])


@RECIPES.add
def ml_leaf_only_logistic() -> Example:
    model = classifier([0.5], [0.75], classlabels_int64s=[0, 1], post_transform="LOGISTIC")
    return Example(model, [{"x": noise(3, 2)}])


@RECIPES.add
def ml_binary_forest_of_probabilities() -> Example:
    """Converters store one class's share of the vote; the other column is the rest."""
    trees = Branch(0, "LEQ", 0, [0], [0.5]), Branch(1, "LEQ", 0, [0.125], [0.375])
    return Example(classifier(*trees, classlabels_int64s=[0, 1]), [{"x": grid(-1, 1)}])


@RECIPES.add
def ml_tree_ensemble_with_sets() -> Example:
    """Membership is equality with a listed value; ONNX Runtime truncates 1.5 to the member 1."""

    def tensor(values: list[float], dtype: type = np.float32) -> TensorProto:
        return numpy_helper.from_array(np.array(values, dtype))

    node = ml_node(
        "TreeEnsemble", "x", "y", n_targets=1, tree_roots=[0], nodes_featureids=[0, 1, 1],
        nodes_modes=tensor([6, 6, 0], np.uint8), nodes_splits=tensor([0, 0, 2]),
        membership_values=tensor([1, 70, -3, NAN, 2, NAN]),
        nodes_truenodeids=[1, 0, 2], nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 3], nodes_falseleafs=[0, 1, 1],
        leaf_targetids=[0] * 4, leaf_weights=tensor([10, 20, 30, 40]),
    )  # fmt: skip
    model = ml_model("(float[N,2] x) => (y)", node, version=5)
    x = grid(-3, 1, 1.5, 2, 6, 70)
    inside = np.where(x[:, 1:] == 2, 10, 20)
    outside = np.where(x[:, 1:] <= 2, 30, 40)
    y = f32(np.where(np.isin(x[:, :1], [1, 70, -3]), inside, outside))
    return Example(model, [{"x": x}], [[y]])
