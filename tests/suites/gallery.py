"""The `gallery` suite: each pipeline of examples/images, as WebAssembly in Node, gives what the
interpreter does.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx

from harness.arguments import ROOT
from harness.case import Case, DataSet
from harness.check import check_wasm
from harness.compiler import Compiler
from harness.tensors import Array, Tensors
from harness.tolerance import Norm

CHECKS = {path.stem: path for path in sorted((ROOT / "examples/images").glob("*.toml"))}

# Heights and widths: with ragged tiles, and with many. NV12 needs multiples of 3 and of 2.
SIZES = [(54, 38), (240, 322)]
# Floats may be summed in another order. Integers must be equal.
TOLERANCE = Norm(1e-5)
# These round such a sum to a byte, so on any target a rare pixel that lies at a half may be off by one.
ROUNDED = {"bicubic_aa224"}
RARE = 1e-4
THREADS = 2


class PipelineCase(Case):
    @property
    def model(self) -> Path:
        return CHECKS[self.name]

    def mismatch(self, outputs: Tensors, expected: Tensors) -> str | None:
        if self.name not in ROUNDED:
            return super().mismatch(outputs, expected)
        for name, wanted in expected.items():
            errors = np.abs(outputs[name].astype(int) - wanted)
            if errors.max() > 1 or errors.mean() > RARE:
                return f"output {name}: {np.count_nonzero(errors)} values differ"
        return None


def _picture(dtype: np.dtype[np.generic], shape: list[int], random: np.random.Generator) -> Array:
    """Noise, some of which is black or white."""
    white = 1 if dtype.kind == "f" else 2 ** (8 * dtype.itemsize) - 1
    return np.asarray(np.clip(random.uniform(-0.2, 1.2, shape), 0, 1) * white).astype(dtype)


def _feeds(olc: Path, pipeline: Path) -> list[Tensors]:
    random = np.random.default_rng(0)
    ports = json.loads(subprocess.check_output([olc, "inspect", pipeline, "--json"]))["inputs"]
    feeds = []
    for sizes in SIZES:
        feed = {}
        for port in ports:
            shape = [sizes[a] if isinstance(s, str) else s for a, s in enumerate(port["shape"])]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(port["dtype"])
            feed[port["name"]] = _picture(dtype, shape, random)
        feeds.append(feed)
    return feeds


def _interpreted(olc: Path, pipeline: Path, feed: Tensors) -> Tensors:
    with tempfile.TemporaryDirectory() as folder:
        command: list[str | Path] = [olc, "run", pipeline, "--interpret", "--output-dir", "out"]
        for name, array in feed.items():
            np.save(Path(folder, f"{name}.npy"), array)
            command += ["--input", f"{name}={name}.npy"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return {path.stem: np.load(path) for path in Path(folder, "out").iterdir()}


def check(name: str, olc: Path) -> str | None:
    """Describes how olc fails the check."""
    olc = olc.resolve()
    pipeline = CHECKS[name]
    data_sets = [DataSet(feed, _interpreted(olc, pipeline, feed)) for feed in _feeds(olc, pipeline)]
    if not all(data_set.outputs for data_set in data_sets):
        return "the interpreter gives no outputs"
    with tempfile.TemporaryDirectory() as folder:
        case = PipelineCase(Path(folder, name))
        case.folder.mkdir()
        case.save(data_sets, TOLERANCE)
        return check_wasm(case, Compiler(olc), THREADS)
