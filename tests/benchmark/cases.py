"""A case on disk: ONNX's test layout, and a case.json with its tolerance, as `olc test` reads."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[Any]
Tensors = dict[str, Array]


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def _data(self) -> Path:
        return self.folder / "test_data_set_0"

    def exists(self) -> bool:
        return (self.folder / "case.json").exists()

    def save(self, feed: Tensors, expected: Tensors, **tolerance: float) -> None:
        """The tolerance is `rtol` and `atol` for each element, or `norm` for each tensor."""
        self._data.mkdir(parents=True, exist_ok=True)
        for kind, tensors in ("input", feed), ("output", expected):
            for index, (name, array) in enumerate(tensors.items()):
                proto = numpy_helper.from_array(np.asarray(array), name)
                onnx.save_tensor(proto, self._data / f"{kind}_{index}.pb")
        (self.folder / "case.json").write_text(json.dumps(tolerance))

    def read(self, kind: str) -> Tensors:
        """The `input` or `output` tensors."""
        count = len(list(self._data.glob(f"{kind}_*.pb")))
        protos = (onnx.load_tensor(self._data / f"{kind}_{index}.pb") for index in range(count))
        return {proto.name: numpy_helper.to_array(proto) for proto in protos}

    def mismatch(self, outputs: Tensors) -> str | None:
        """How `outputs` differ from the expected ones, for a case whose tolerance is a norm."""
        bound = json.loads((self.folder / "case.json").read_text())["norm"]
        for name, want in self.read("output").items():
            got = outputs.get(name)
            if got is None or (got.dtype, got.shape) != (want.dtype, want.shape):
                return f"{name} is missing, or is not {want.dtype}{list(want.shape)}"
            if want.dtype.kind != "f":
                if not np.array_equal(got, want):
                    return f"{name} differs"
                continue
            wide = want.astype(np.float64)
            error = np.linalg.norm(got - wide) / max(float(np.linalg.norm(wide)), 1e-30)
            if not error <= bound:
                return f"{name} has a relative error of {error:.2e}"
        return None
