"""Models that scikit-learn and LightGBM train."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from harness.tensors import Array, Tensors

from .recipe import Models

RECIPES = Models(needs_exporters=False)


def from_sklearn(estimator: Any, path: Path, batch: int) -> list[Tensors]:
    from skl2onnx import to_onnx
    from sklearn.datasets import load_digits

    rows, labels = load_digits(return_X_y=True)
    rows = rows.astype(np.float32)
    estimator.fit(rows[::2], labels[::2])
    onnx.save(to_onnx(estimator, rows[:1], options={"zipmap": False}), path)
    return [{"X": rows[1 : 1 + batch]}, {"X": rows[-37:]}]


@RECIPES.add()
def mlp(path: Path) -> list[Tensors]:
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    network = MLPClassifier((128, 64), random_state=0)
    return from_sklearn(make_pipeline(StandardScaler(), network), path, batch=1)


@RECIPES.add()
def random_forest(path: Path) -> list[Tensors]:
    from sklearn.ensemble import RandomForestClassifier

    return from_sklearn(RandomForestClassifier(200, random_state=0), path, batch=1000)


@RECIPES.add()
def svm(path: Path) -> list[Tensors]:
    from sklearn.svm import SVC

    return from_sklearn(SVC(), path, batch=1000)


def train_lightgbm() -> tuple[Any, Array]:
    """A regressor, which is the same each time, and rows that it has not seen."""
    from lightgbm import LGBMRegressor
    from sklearn.datasets import make_friedman1

    rows, targets = make_friedman1(30000, 40, noise=1, random_state=0)
    rows = rows.astype(np.float32)
    rows[np.random.default_rng(0).random(rows.shape) < 0.02] = np.nan
    booster = LGBMRegressor(n_estimators=500, num_leaves=63, random_state=0, verbose=-1, n_jobs=1)
    return booster.fit(rows[:20000], targets[:20000]), rows[20000:]


@RECIPES.add()
def lightgbm(path: Path) -> list[Tensors]:
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    booster, rows = train_lightgbm()
    onnx.save(convert_lightgbm(booster, initial_types=[("X", FloatTensorType([None, 40]))]), path)
    return [{"X": rows}, {"X": rows[-1:]}]
