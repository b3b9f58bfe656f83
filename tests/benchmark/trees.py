"""Times a boosted forest beside ONNX Runtime and lleaves, and shows how olc's cost grows.

Run it with the packages of requirements-classical.txt, and with OLC naming a release build:
`PYTHONPATH=tests python -m benchmark.trees FOLDER`. FOLDER keeps lleaves' compiled code.
"""

import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import lleaves
import numpy as np
import onnx
import onnxruntime as ort
from lightgbm import LGBMRegressor
from onnx import helper
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import make_friedman1

from . import engines
from .cases import Array, Case

FEATURES = 40
Predict = Callable[[Array], object]


def compiled(model: onnx.ModelProto, rows: Array, folder: Path) -> tuple[Predict, float]:
    """A way to score any rows of this shape, and the seconds that compiling took."""
    case, setup = Case(folder), engines.Setup(threads=1, dynamic=False, avx2=False)
    case.save({"X": rows}, {})
    onnx.save(model, case.model)
    start = time.perf_counter()
    engines.compile_library(case, setup, folder / "m.so", [])
    seconds = time.perf_counter() - start
    engine = engines.olc(case, setup, folder / "m.so")
    buffer = engine.inputs[0].buffer

    def predict(rows: Array) -> object:
        buffer.data = rows.ctypes.data
        return engine.run()

    return predict, seconds


def best_medians(predictors: list[Predict], batches: Iterable[Array]) -> list[float]:
    """Each predictor's median in its best of three rounds, over one batch after another."""
    best = [float("inf")] * len(predictors)
    batches = itertools.cycle(batches)
    for _, (position, predict) in itertools.product(range(3), enumerate(predictors)):
        times: list[float] = []
        while len(times) < 3 or sum(times) < 0.15:
            batch = next(batches)
            start = time.perf_counter()
            predict(batch)
            times.append(time.perf_counter() - start)
        best[position] = min(best[position], statistics.median(times))
    return best


def compare(folder: Path) -> None:
    rows, targets = make_friedman1(30000, FEATURES, noise=1, random_state=0)
    rows = rows.astype(np.float32)
    rows[np.random.default_rng(0).random(rows.shape) < 0.02] = np.nan
    booster = LGBMRegressor(n_estimators=500, num_leaves=63, random_state=0, verbose=-1, n_jobs=1)
    booster.fit(rows[:20000], targets[:20000])
    booster.booster_.save_model(folder / "lightgbm.txt")
    model = convert_lightgbm(booster, initial_types=[("X", FloatTensorType([None, FEATURES]))])
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options)
    leaves = lleaves.Model(str(folder / "lightgbm.txt"))
    leaves.compile(cache=str(folder / "lleaves.o"))
    peers: list[Predict] = [
        lambda x: session.run(None, {"X": x}),
        lambda x: leaves.predict(x, n_jobs=1),
    ]
    print("| Rows | olc (us) | ONNX Runtime (us) | lleaves (us) |\n|---:|---:|---:|---:|")
    for count in 1, 10000:
        batches = np.split(rows[20000:], 10000 // count)
        predict, _ = compiled(model, batches[0], folder / f"lightgbm_{count}")
        times = best_medians([predict, *peers], batches)
        print(f"| {count:,} | " + " | ".join(f"{1e6 * t:,.1f}" for t in times) + " |")


def full_forest(trees: int, depth: int) -> onnx.ModelProto:
    random, size = np.random.default_rng(0), 2 ** (depth + 1) - 1
    node, tree = np.tile(np.arange(size), trees), np.repeat(np.arange(trees), size)
    leaf = node >= size // 2
    attributes = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": random.integers(0, FEATURES, node.size),
        "nodes_values": random.random(node.size),
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": np.where(leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(leaf, 0, 2 * node + 2),
        "target_treeids": tree[leaf],
        "target_nodeids": node[leaf],
        "target_ids": 0 * node[leaf],
        "target_weights": random.random(int(leaf.sum())),
    }
    forest = helper.make_node(
        "TreeEnsembleRegressor", ["X"], ["y"], domain="ai.onnx.ml", n_targets=1
    )
    forest.attribute.extend(helper.make_attribute(k, v.tolist()) for k, v in attributes.items())
    x, y = (helper.make_tensor_value_info(name, 1, [None, None]) for name in "Xy")
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(helper.make_graph([forest], "forest", [x], [y]), opset_imports=opsets)


def scale(folder: Path) -> None:
    print("\n| Trees | Depth | Rows | Nodes | Compile (s) | ns for each tree, level and row |")
    print("|---:|---:|---:|---:|---:|---:|")
    by_trees = [(trees, 6, 1024) for trees in (1, 64, 4096)]
    by_depth = [(8, depth, 1024) for depth in (1, 6, 10, 16)]
    for trees, depth, count in by_trees + by_depth + [(64, 6, rows) for rows in (1, 64, 16384)]:
        rows = np.random.default_rng(1).random((count, FEATURES), np.float32)
        name = f"forest_{trees}_{depth}_{count}"
        predict, seconds = compiled(full_forest(trees, depth), rows, folder / name)
        each = 1e9 * best_medians([predict], [rows])[0] / (trees * depth * count)
        nodes = trees * (2 ** (depth + 1) - 1)
        print(f"| {trees:,} | {depth} | {count:,} | {nodes:,} | {seconds:.2f} | {each:.2f} |")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    compare(target)
    scale(target)
