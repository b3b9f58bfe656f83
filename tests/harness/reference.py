"""Other implementations of ONNX, which give the expected outputs."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from .tensors import Array, Tensors

ONLY_FATAL_LOGS = 4


def open_session(model: Path, options: ort.SessionOptions) -> ort.InferenceSession:
    options.log_severity_level = ONLY_FATAL_LOGS
    return ort.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def run_session(session: ort.InferenceSession, feed: Tensors) -> Tensors:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, map(_dense, session.run(None, feed)), strict=True))


def run_onnxruntime(model: Path, feeds: list[Tensors]) -> list[Tensors]:
    """Its graph optimisations are off, since some change results."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = open_session(model, options)
    return [run_session(session, feed) for feed in feeds]


def run_onnx_reference(model: Path, feeds: list[Tensors]) -> list[Tensors]:
    evaluator = ReferenceEvaluator(onnx.load(model))
    results = [map(_as_stored, evaluator.run(None, feed)) for feed in feeds]
    return [dict(zip(evaluator.output_names, arrays, strict=True)) for arrays in results]


def _dense(value: Array | list[dict[object, float]]) -> Array:
    """A ZipMap's output as olc gives it: one row of scores for each map."""
    if isinstance(value, list):
        return np.array([list(row.values()) for row in value], np.float32)
    return value


def _as_stored(value: object) -> Array:
    """With the element type that it has when it is read from a case."""
    return numpy_helper.to_array(numpy_helper.from_array(np.asarray(value)))
