"""Makes cases from models trained by scikit-learn, LightGBM and XGBoost.

The expected outputs are each library's own predictions, not those of an ONNX runtime.
`python -m benchmark.libraries FOLDER` writes them, and `olc test FOLDER` runs them.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools import convert_lightgbm, convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from xgboost import XGBClassifier, XGBRegressor

from .cases import Array, Case

FEATURES = 12
TRAINING = 600


def estimators() -> Iterator[tuple[str, Any, int]]:
    """Each with a name, and its number of classes, or 0 if it is a regressor."""
    for classes in 2, 4:
        yield f"lightgbm_{classes}", LGBMClassifier(n_estimators=30, verbose=-1), classes
        yield f"xgboost_{classes}", XGBClassifier(n_estimators=30), classes
        yield f"sklearn_forest_{classes}", RandomForestClassifier(31, random_state=0), classes
        pipeline = make_pipeline(StandardScaler(), LogisticRegression())
        yield f"sklearn_logistic_{classes}", pipeline, classes
    yield "lightgbm_regressor", LGBMRegressor(n_estimators=50, verbose=-1), 0
    yield "xgboost_regressor", XGBRegressor(n_estimators=50), 0
    yield "sklearn_boosting", GradientBoostingRegressor(random_state=0), 0
    yield "sklearn_svr", make_pipeline(StandardScaler(), SVR()), 0


def data(classes: int, missing: bool) -> tuple[Array, Array]:
    if classes:
        rows, targets = make_classification(
            2 * TRAINING, FEATURES, n_informative=6, n_classes=classes, random_state=0
        )
    else:
        rows, targets = make_friedman1(2 * TRAINING, FEATURES, noise=1, random_state=0)
    if missing:
        rows[np.random.default_rng(0).random(rows.shape) < 0.05] = np.nan
    return rows.astype(np.float32), targets


def convert(name: str, estimator: Any, rows: Array) -> onnx.ModelProto:
    """With each converter's default options."""
    types = [("X", FloatTensorType([None, FEATURES]))]
    model: onnx.ModelProto
    if name.startswith("sklearn"):
        model = to_onnx(estimator, rows[:1])
    else:
        converter = convert_lightgbm if name.startswith("lightgbm") else convert_xgboost
        model = converter(estimator, initial_types=types)
    return model


def main(folder: Path) -> None:
    for name, estimator, classes in estimators():
        rows, targets = data(classes, missing=not name.startswith("sklearn"))
        estimator.fit(rows[:TRAINING], targets[:TRAINING])
        model = convert(name, estimator, rows)
        # A batch and a single row take different paths through a forest.
        for suffix, test in ("batch", rows[TRAINING:]), ("row", rows[-1:]):
            predicted = estimator.predict(test)
            if classes:
                expected = [predicted.astype(np.int64), estimator.predict_proba(test).astype("f")]
            else:
                expected = [predicted.astype(np.float32)[:, None]]
            case = Case(folder / f"{name}_{suffix}")
            names = [output.name for output in model.graph.output]
            case.save({"X": test}, dict(zip(names, expected, strict=True)), rtol=1e-4, atol=1e-5)
            onnx.save(model, case.model)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
