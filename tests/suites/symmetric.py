"""The cases of the `forests` suite that CatBoost trains, whose trees are symmetric.

The expected outputs are CatBoost's own predictions.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness import packages
from harness.case import Case, DataSet
from harness.tensors import Array, Tensors
from harness.tolerance import EachElement

INPUT = "features"
FEATURES = 40
TRAINING_ROWS = 5000
ROWS = 10000
TREES = 300


@dataclass(frozen=True)
class Booster:
    name: str
    classes: int  # A regressor has none.
    depth: int
    nan_mode: str | None = None  # The end at which NaN lies, if there is any.

    def _data(self) -> tuple[Array, Array]:
        from sklearn.datasets import make_classification, make_friedman1

        count = TRAINING_ROWS + ROWS
        if self.classes:
            rows, targets = make_classification(
                count, FEATURES, n_informative=20, n_classes=self.classes, random_state=0
            )
        else:
            rows, targets = make_friedman1(count, FEATURES, noise=1, random_state=0)
        if self.nan_mode:
            rows[np.random.default_rng(0).random(rows.shape) < 0.05] = np.nan
        return rows.astype(np.float32), targets

    def write(self, case: Case) -> None:
        catboost = import_catboost()
        rows, targets = self._data()
        model = (catboost.CatBoostClassifier if self.classes else catboost.CatBoostRegressor)(
            iterations=TREES,
            depth=self.depth,
            nan_mode=self.nan_mode,
            random_seed=0,
            verbose=False,
            allow_writing_files=False,
        )
        model.fit(rows[:TRAINING_ROWS], targets[:TRAINING_ROWS])
        model.save_model(str(case.model), format="onnx")
        model.save_model(str(native_file(case)))
        batches = rows[TRAINING_ROWS:], rows[-1:]
        data_sets = [DataSet({INPUT: batch}, self.outputs(model, batch)) for batch in batches]
        case.save(data_sets, EachElement(rtol=1e-4, atol=1e-5))

    def outputs(self, model: Any, rows: Any) -> Tensors:
        """What a CatBoost model predicts, in the form that its ONNX file gives."""
        if not self.classes:
            return {"predictions": model.predict(rows).astype(np.float32)[:, None]}
        probabilities = model.predict(rows, prediction_type="Probability")
        return {
            "label": probabilities.argmax(axis=1),
            "probabilities": probabilities.astype(np.float32),
        }


BOOSTERS = [
    Booster("catboost_binary", classes=2, depth=6),
    Booster("catboost_shallow", classes=2, depth=4, nan_mode="Max"),
    Booster("catboost_multiclass", classes=5, depth=6),
    Booster("catboost_regressor", classes=0, depth=8, nan_mode="Min"),
]


def import_catboost() -> Any:
    """It brings large packages that nothing else needs, so it is installed only here."""
    packages.install(Path(__file__).with_name("symmetric-requirements.txt"))
    import catboost

    return catboost


def native_file(case: Case) -> Path:
    """The model in CatBoost's own format."""
    return case.folder / "model.cbm"
