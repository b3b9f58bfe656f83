"""The time from opening a session to its first result, with a warm compile cache."""

import importlib
import statistics
import time
from pathlib import Path

from harness.case import Case

from .fresh import ROUNDS, in_new_process

MODELS = ["silero_vad", "magika", "minilm", "resnet50", "qwen3_decode"]


def _first_result(engine: str, case: Case) -> float:
    data_set = case.data_set(0)
    ort = importlib.import_module(engine)
    start = time.perf_counter()
    session = ort.InferenceSession(case.model)
    outputs = session.run(list(data_set.outputs), data_set.inputs)
    seconds = time.perf_counter() - start
    assert not case.mismatch(dict(zip(data_set.outputs, outputs, strict=True)), data_set.outputs)
    return seconds


def measure(models: Path) -> None:
    print("| Model | ONNX Runtime, ms | olc, ms | Speed-up |\n|---|--:|--:|--:|")
    for name in MODELS:
        case = Case(models / name)
        in_new_process(_first_result, "olc", case)
        rounds = [
            [in_new_process(_first_result, engine, case) for engine in ["onnxruntime", "olc"]]
            for _ in range(ROUNDS)
        ]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {name} | {theirs * 1e3:.1f} | {ours * 1e3:.1f} | {theirs / ours:.2f} |")
