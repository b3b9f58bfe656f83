"""Writes the tests' models from ONNX's text form."""

from collections.abc import Callable
from pathlib import Path

import onnx
import pytest

HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>'


@pytest.fixture
def model(tmp_path: Path) -> Callable[[str], Path]:
    """Saves a graph, given without its name, as `model.onnx`."""

    def save(graph: str) -> Path:
        path = tmp_path / "model.onnx"
        onnx.save(onnx.parser.parse_model(f"{HEADER} main {graph}"), path)
        return path

    return save


@pytest.fixture
def dense(model: Callable[[str], Path]) -> Path:
    """`y = x @ [[1, 2], [3, 4]]`."""
    return model(
        "(float[rows, 2] x) => (float[rows, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {y = MatMul(x, w)}"
    )


@pytest.fixture
def endless(model: Callable[[str], Path]) -> Path:
    """A loop that runs `steps` times, and cannot be shortened."""
    return model("""(int64 steps, float[1] x) => (float[1] y) {
        y = Loop(steps, "", x) <body = body (int64 i, bool go, float[1] a) => (bool on, float[1] b) {
            on = Identity(go)
            b = Tanh(a)
        }>
    }""")
