"""The `forests` suite: CatBoost's models, and full trees that show how a forest's cost grows."""

from dataclasses import dataclass

import numpy as np
from onnx import helper

from harness.tolerance import Norm

from .example import Example, Examples
from .symmetric import BOOSTERS
from .syntax import ML, importing, parse
from .values import RANDOM, f32

RECIPES = Examples(second_opinion=False)
FEATURES = 40


@dataclass(frozen=True)
class Forest:
    trees: int
    depth: int
    rows: int

    @property
    def name(self) -> str:
        return f"{self.trees}_trees_{self.depth}_deep_{self.rows}_rows"

    def example(self) -> Example:
        size = 2 ** (self.depth + 1) - 1
        node = np.tile(np.arange(size), self.trees)
        tree = np.repeat(np.arange(self.trees), size)
        is_leaf = node >= size // 2
        lists = {
            "nodes_treeids": tree,
            "nodes_nodeids": node,
            "nodes_featureids": RANDOM.randint(0, FEATURES, node.size),
            "nodes_values": RANDOM.random(node.size),
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
            "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
            "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
            "target_treeids": tree[is_leaf],
            "target_nodeids": node[is_leaf],
            "target_ids": np.zeros_like(node[is_leaf]),
            "target_weights": RANDOM.random(int(is_leaf.sum())),
        }
        regressor = f"y = {ML}.TreeEnsembleRegressor<n_targets=1>(X)"
        model = importing(ML, 3, parse(f"(float[N,{FEATURES}] X) => (y) {{ {regressor} }}"))
        attributes = (helper.make_attribute(name, items.tolist()) for name, items in lists.items())
        model.graph.node[0].attribute.extend(attributes)
        feed = {"X": f32(RANDOM.random((self.rows, FEATURES)))}
        return Example(model, [feed], tolerance=Norm(1e-4))


FORESTS = [
    Forest(trees=64, depth=6, rows=1),
    Forest(trees=64, depth=6, rows=1024),
    Forest(trees=64, depth=6, rows=16384),
    Forest(trees=2048, depth=6, rows=1024),
    Forest(trees=8, depth=10, rows=1024),
    Forest(trees=8, depth=15, rows=1024),
]
for forest in FORESTS:
    RECIPES.add_as(forest.name, forest.example)
for booster in BOOSTERS:
    RECIPES[booster.name] = booster.write
