"""A case on disk: ONNX's test layout, and a case.json with its tolerance, as `olc test` reads."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from .tensors import Tensors
from .tolerance import EachElement, Norm, Tolerance, mismatch


@dataclass(frozen=True)
class DataSet:
    inputs: Tensors
    outputs: Tensors


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def _settings(self) -> Path:
        return self.folder / "case.json"

    def is_whole(self) -> bool:
        return self._settings.exists()

    def save(self, data_sets: list[DataSet], tolerance: Tolerance) -> None:
        """This makes the case whole, so it comes after the model's files are written."""
        for number, data_set in enumerate(data_sets):
            folder = self.folder / f"test_data_set_{number}"
            folder.mkdir()
            _write(folder, "input", data_set.inputs)
            _write(folder, "output", data_set.outputs)
        self._settings.write_text(json.dumps(asdict(tolerance)))

    def data_set(self, number: int) -> DataSet:
        folder = self.folder / f"test_data_set_{number}"
        return DataSet(_read(folder, "input"), _read(folder, "output"))

    def data_sets(self) -> list[DataSet]:
        return [self.data_set(number) for number in range(_count(self.folder, "test_data_set_*"))]

    def mismatch(self, outputs: Tensors, expected: Tensors) -> str | None:
        bounds = json.loads(self._settings.read_text())
        tolerance = Norm(**bounds) if "norm" in bounds else EachElement(**bounds)
        return mismatch(outputs, expected, tolerance)


# Fills a case's empty folder.
Recipe = Callable[[Case], None]


def _count(folder: Path, pattern: str) -> int:
    return len(list(folder.glob(pattern)))


def _write(folder: Path, kind: str, tensors: Tensors) -> None:
    for index, (name, array) in enumerate(tensors.items()):
        proto = numpy_helper.from_array(np.asarray(array), name)
        onnx.save_tensor(proto, folder / f"{kind}_{index}.pb")


def _read(folder: Path, kind: str) -> Tensors:
    count = _count(folder, f"{kind}_*.pb")
    protos = (onnx.load_tensor(folder / f"{kind}_{index}.pb") for index in range(count))
    return {proto.name: numpy_helper.to_array(proto) for proto in protos}
