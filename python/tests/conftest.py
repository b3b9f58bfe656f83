"""Writes the tests' models from ONNX's text form."""

import os
import platform
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

import onnx
import pytest

HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1]>'

# What a test can ask of this machine with `pytest.mark.needs`.
OFFERS = {
    "linux": sys.platform == "linux",
    "unix": os.name == "posix",
    "windows": os.name == "nt",
    "x86-64": platform.machine() in ("x86_64", "AMD64"),
    "linker": any(map(shutil.which, ["cc", "gcc", "cl"])) or "CC" in os.environ,
}


def pytest_runtest_setup(item: pytest.Item) -> None:
    for mark in item.iter_markers("needs"):
        if missing := [need for need in mark.args if not OFFERS[need]]:
            pytest.skip(f"needs {' and '.join(missing)}")


@pytest.fixture
def cpus() -> list[str]:
    """Some CPUs of this machine's architecture. The last runs on any of its processors."""
    return ["avx512", "avx2", "sse4.2"] if OFFERS["x86-64"] else ["neon-i8mm", "neon-dot", "neon"]


@pytest.fixture(autouse=True)
def cache(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Gives each test a compile cache of its own, whose folder is not yet made."""
    folder = tmp_path_factory.mktemp("cache") / "olc"
    monkeypatch.setenv("OLC_CACHE", str(folder))
    for name in ["OLC_CACHE_MB", "OLC_FALLBACK", "OMP_NUM_THREADS"]:
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def python(tmp_path: Path) -> Callable[..., str]:
    """Runs a script in a process of its own, and returns what it printed. It must succeed."""

    def run(script: str, *arguments: object, flags: Sequence[str] = ()) -> str:
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        command = [sys.executable, *flags, "script.py", *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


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
