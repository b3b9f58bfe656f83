"""Finding a bad number: inner tensors, the first NaN, and the first node that differs."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest

import olc

Model = Callable[[str], Path]
OLC = Path(sys.executable).with_name("olc")


def test_inner_tensors_are_outputs(model: Model) -> None:
    path = model(
        "(float[N] x, float[N] z) => (float[N] y) {a = Neg(x) b = Unheard(a) y = Add(b, z)}"
    )
    session = olc.InferenceSession(path, outputs=["a"])
    assert [port.name for port in session.get_inputs() + session.get_outputs()] == ["x", "a"]
    assert session.run(None, {"x": [1]}) == session.run(None, {"x": [1], "z": [2]}) == [-1]


def test_the_first_nan_is_found(model: Model) -> None:
    path = model("(float[N] x) => (float[N] y) {a = Sqrt(x) b = Log(a) y = Relu(b)}")
    session = olc.InferenceSession(path, find_nan=True)
    assert session.run(None, {"x": [1]}) == [0]
    for x, message in [(-1, r'"a" \(Sqrt\) makes a NaN'), (0, r'"b" \(Log\) makes an infinity')]:
        with pytest.raises(olc.RuntimeException, match=message):
            session.run(None, {"x": [1, x]})


@pytest.mark.parametrize("before", [0, 1, 6])
def test_the_first_node_that_differs(model: Model, before: int) -> None:
    """A Clip with no bounds keeps an infinity in olc, and not in ONNX Runtime."""
    operators = ["Neg"] * before + ["Clip"] + ["Neg"] * (6 - before)
    chain = " ".join(f"t{n + 1} = {operator}(t{n})" for n, operator in enumerate(operators))
    path = model(f"(float[N] t0) => (float[N] y) {{side = Tanh(t0) {chain} y = Mul(t7, side)}}")
    assert olc.compare(path, {"t0": np.array([1, 2], np.float32)}) is None
    found = olc.compare(path.read_bytes(), {"t0": np.array([1, np.inf], np.float32)})
    assert found and (found.node, found.operator) == (f"t{before + 1}", "Clip")
    assert "infinities" in str(found)


def test_a_lower_precision_is_a_difference(model: Model) -> None:
    weights = ", ".join(["1.003", "2.006"] * 32 * 64)
    path = model(
        f"(float[N, 64] x) => (float[N, 64] y) <float[64, 64] w = {{{weights}}}> {{y = MatMul(x, w)}}"
    )
    feed = {"x": np.ones((9, 64), np.float32)}
    assert olc.compare(path, feed, tolerance=0.01, precision="bf16") is None
    found = olc.compare(path, feed, precision="bf16")
    assert found and found.operator == "MatMul" and "relative error" in found.problem


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_command_reads_npz_and_bfloat16(model: Model, save: Any, tmp_path: Path) -> None:
    path = model("(bfloat16[N] a, float[N] b) => (float[N] y) {w = Cast<to = 1>(a) y = Add(w, b)}")
    a, b = np.array([1.5, -2], np.float32), np.array([10, 20], np.float32)
    save(tmp_path / "named.npz", b=b, a=a.astype(ml_dtypes.bfloat16), labels=np.ones(3))
    save(tmp_path / "unnamed.npz", a, b)
    save(tmp_path / "other.npz", c=a, d=b)
    np.save(tmp_path / "a.npy", a.astype(ml_dtypes.bfloat16))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "named.npz").read_bytes()[:-30])

    def run(*inputs: str) -> str:
        command = [str(OLC), "run", str(path), *(f"--input={each}" for each in inputs)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        return result.stdout + result.stderr

    for inputs in [["named.npz"], ["unnamed.npz"], ["a=a.npy", "b=named.npz"]]:
        assert "[11.5, 18.0]" in run(*inputs)
    assert '["c", "d"]' in run("other.npz") and '"a" is given twice' in run("named.npz", "a=a.npy")
    assert "cannot be read as a .npz file" in run("cut.npz")


def test_an_archive_may_hold_inputs_that_are_dropped(model: Model, tmp_path: Path) -> None:
    path = model("(float[N] z, float[N] x) => (float[N] y) {a = Sqrt(x) y = Add(a, z)}")
    z, x = np.array([[9], [4]], np.float32)
    np.savez(tmp_path / "both.npz", z, x)
    np.savez(tmp_path / "z.npz", z=z)
    for file, expected in [("both.npz", "[2.0]"), ("z.npz", "no file for x")]:
        command = [str(OLC), "run", str(path), "--output", "a", "-i", file]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert expected in result.stdout + result.stderr


@pytest.mark.parametrize(
    "name, dtype", [("float8e5m2", "float8_e5m2"), ("float8e4m3fn", "float8_e4m3fn")]
)
def test_the_command_reads_8_bit_floats(model: Model, name: str, dtype: str) -> None:
    path = model(f"({name}[N] x) => (float[N] y) {{y = Cast<to = 1>(x)}}")
    np.save(path.with_name("x.npy"), np.array([1.5], getattr(ml_dtypes, dtype)))
    assert "[1.5]" in subprocess.check_output(
        [OLC, "run", path, "-i", path.with_name("x.npy")], text=True
    )


def test_a_comparison_passes_over_types_that_numpy_lacks(model: Model) -> None:
    path = model("""(double[N] x) => (double[N] y) {
        a = Cast<to = 16>(x) b = Identity(a) c = Cast<to = 11>(b)
        y = RandomUniformLike<low = 1e30, high = 9e30>(c)
    }""")
    found = olc.compare(path, {"x": np.ones(9)})
    assert found and found.operator == "RandomUniformLike"
