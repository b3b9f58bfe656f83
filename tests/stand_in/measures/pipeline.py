"""A pipeline of scikit-learn with columns of strings, on a million rows of a pandas frame."""

import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .fresh import ROUNDS, forget_peak, in_new_process, megabytes

MODELS: list[str] = []
ROWS = 1_000_000
TRAINING_ROWS = 5000
CATEGORIES = {"town": 40, "job": 14, "education": 16, "status": 7}
NUMBERS = ["age", "hours", "income", "debt"]
# ONNX Runtime is faster on blocks of this many rows than on all at once.
BLOCK_ROWS = 16_384


@dataclass(frozen=True)
class Scores:
    seconds: float
    megabytes: float
    shares: Any


def _frame(rows: int) -> Any:
    import pandas as pd

    random = np.random.default_rng(0)
    words = {
        name: random.choice([f"{name} number {n}" for n in range(count)], rows)
        for name, count in CATEGORIES.items()
    }
    return pd.DataFrame(words | {name: random.standard_normal(rows) for name in NUMBERS})


def _model() -> bytes:
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    frame = _frame(TRAINING_ROWS)
    labels = (frame["age"] + frame["town"].str.len() % 2 > frame["debt"]).astype(int)
    features = make_column_transformer(
        (OneHotEncoder(), list(CATEGORIES)), (StandardScaler(), NUMBERS)
    )
    pipeline = make_pipeline(features, LogisticRegression()).fit(frame, labels)
    example = frame[:1].astype(dict.fromkeys(NUMBERS, "f4") | dict.fromkeys(CATEGORIES, object))
    return bytes(to_onnx(pipeline, example, options={"zipmap": False}).SerializeToString())


def _score(engine: str, model: bytes) -> Scores:
    import onnxruntime

    import olc

    frame = _frame(ROWS)
    session = (olc if engine == "olc" else onnxruntime).InferenceSession(model)
    forget_peak()
    before = megabytes("VmRSS")
    start = time.perf_counter()
    if engine == "olc":
        shares = olc.predict(session, frame).filter(like="probabilities").to_numpy()
    else:
        parts = []
        for first in range(0, ROWS, BLOCK_ROWS):
            block = frame.iloc[first : first + BLOCK_ROWS]
            feed = {name: block[name].to_numpy(object)[:, None] for name in CATEGORIES}
            feed |= {name: block[name].to_numpy(np.float32)[:, None] for name in NUMBERS}
            parts.append(session.run(None, feed)[1])
        shares = np.concatenate(parts)
    seconds = time.perf_counter() - start
    return Scores(seconds, megabytes("VmHWM") - before, shares[::100])


def measure(_models: Path) -> None:
    model = in_new_process(_model)
    engines = ["ONNX Runtime", "olc"]
    rounds = [[in_new_process(_score, engine, model) for engine in engines] for _ in range(ROUNDS)]
    np.testing.assert_allclose(rounds[0][1].shares, rounds[0][0].shares, atol=1e-5)
    print("| Engine | Time, ms | Memory beyond the table, MB |\n|---|--:|--:|")
    for engine, results in zip(engines, zip(*rounds, strict=True), strict=True):
        seconds = statistics.median(each.seconds for each in results)
        print(f"| {engine} | {seconds * 1e3:.0f} | {max(each.megabytes for each in results):.0f} |")
