"""The `libraries` suite: models trained by scikit-learn, LightGBM and XGBoost.

The expected outputs are each library's own predictions, not those of an ONNX runtime.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools import convert_lightgbm, convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from xgboost import XGBClassifier, XGBRegressor

from harness.case import Case, DataSet, Recipe
from harness.tensors import Array
from harness.tolerance import EachElement

FEATURES = 12
TRAINING = 600
WORDS = [
    "the", "The", "of", "and", "red", "RED", "fox", "Fox", "whale", "swims", "runs", "over", "42",
    "x_1", "isn't", "naïve", "Ωμέγα",
]  # fmt: skip
GAPS = [" ", " ", ", ", ". ", "\n", " - "]
# RE2's \w is only ASCII, so this stands for scikit-learn's default of (?u)\b\w\w+\b.
ANY_SCRIPT = {"tokenexp": r"[\pL\pN_]{2,}"}


def data(classes: int, missing: bool) -> tuple[Array, Array]:
    """Rows and their targets, which are numbers if there are no classes."""
    if classes:
        rows, targets = make_classification(
            2 * TRAINING, FEATURES, n_informative=6, n_classes=classes, random_state=0
        )
    else:
        rows, targets = make_friedman1(2 * TRAINING, FEATURES, noise=1, random_state=0)
    if missing:
        rows[np.random.default_rng(0).random(rows.shape) < 0.05] = np.nan
    return rows.astype(np.float32), targets


def documents() -> tuple[Array, Array]:
    """Rows of two texts, some of them empty, and a class that their words decide."""
    random = np.random.default_rng(0)

    def document() -> str:
        words = random.choice(WORDS, random.integers(12))
        return "".join(word + random.choice(GAPS) for word in words)

    rows = np.array([[document(), document()] for _ in range(2 * TRAINING)], object)
    return rows, np.array([("ox" in first) + ("whale" in first + second) for first, second in rows])


def save(
    case: Case, model: onnx.ModelProto, rows: Array, predict: Callable[[Array], list[Array]]
) -> None:
    """A batch and a single row take different paths through a forest, so there is one of each."""
    names = [output.name for output in model.graph.output]
    data_sets = [
        DataSet({"X": test}, dict(zip(names, predict(test), strict=True)))
        for test in (rows[TRAINING:], rows[-1:])
    ]
    onnx.save(model, case.model)
    case.save(data_sets, EachElement(rtol=1e-4, atol=1e-5))


def classify(classifier: Any, rows: Array) -> list[Array]:
    return [classifier.predict(rows).astype(np.int64), classifier.predict_proba(rows).astype("f")]


def regress(regressor: Any, rows: Array) -> list[Array]:
    return [regressor.predict(rows).astype(np.float32)[:, None]]


def write_numeric(estimator: Any, classes: int, case: Case) -> None:
    """Each converter has its default options."""
    library = case.name.partition("_")[0]
    rows, targets = data(classes, missing=library != "sklearn")
    estimator.fit(rows[:TRAINING], targets[:TRAINING])
    if library == "sklearn":
        model = to_onnx(estimator, rows[:1])
    else:
        convert = convert_lightgbm if library == "lightgbm" else convert_xgboost
        model = convert(estimator, initial_types=[("X", FloatTensorType([None, FEATURES]))])
    save(case, model, rows, partial(classify if classes else regress, estimator))


def write_text(vectorisers: list[Any], last: Any, options: dict[str, Any], case: Case) -> None:
    """Each vectoriser takes one column. `options` are the converter's for them."""
    columns = make_column_transformer(*((each, n) for n, each in enumerate(vectorisers)))
    classifier = make_pipeline(columns, last)
    rows, targets = documents()
    classifier.fit(rows[:TRAINING], targets[:TRAINING])
    chosen = {TfidfVectorizer: options, CountVectorizer: options}
    save(case, to_onnx(classifier, rows[:1], options=chosen), rows, partial(classify, classifier))


def numeric_recipes() -> dict[str, Recipe]:
    regressors = {
        "lightgbm_regressor": LGBMRegressor(n_estimators=50, verbose=-1, n_jobs=1),
        "xgboost_regressor": XGBRegressor(n_estimators=50, n_jobs=1),
        "sklearn_boosting": GradientBoostingRegressor(random_state=0),
        "sklearn_svr": make_pipeline(StandardScaler(), SVR()),
    }
    recipes: dict[str, Recipe] = {
        name: partial(write_numeric, regressor, 0) for name, regressor in regressors.items()
    }
    for classes in 2, 4:
        classifiers = {
            "lightgbm": LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1),
            "xgboost": XGBClassifier(n_estimators=30, n_jobs=1),
            "sklearn_forest": RandomForestClassifier(31, random_state=0),
            "sklearn_logistic": make_pipeline(StandardScaler(), LogisticRegression()),
        }
        for name, classifier in classifiers.items():
            recipes[f"{name}_{classes}"] = partial(write_numeric, classifier, classes)
    return recipes


def text_recipes() -> dict[str, Recipe]:
    pairs = TfidfVectorizer(ngram_range=(1, 2), min_df=2, norm="l1")
    counts = CountVectorizer(binary=True, lowercase=False, stop_words=["the", "of"])
    ascii_words = CountVectorizer(token_pattern="[a-z]+|[0-9]+", max_features=8)
    between = CountVectorizer(token_pattern=r"[^ ,.\n-]+")
    separators = {"separators": [" ", ",", "[.]", "\n", "-"], "keep_empty_string": True}
    recipes = {
        "tfidf": partial(write_text, [TfidfVectorizer()], LogisticRegression(), ANY_SCRIPT),
        "columns": partial(write_text, [pairs, counts], LogisticRegression(), ANY_SCRIPT),
        "pattern": partial(write_text, [ascii_words], MultinomialNB(), {}),
        "separators": partial(write_text, [between], MultinomialNB(), separators),
    }
    return {f"sklearn_text_{name}": recipe for name, recipe in recipes.items()}


RECIPES = numeric_recipes() | text_recipes()
