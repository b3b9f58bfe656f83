"""The tensors that a compiled model takes and gives."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ._tensors import TYPES, RawTensor, Shape

Dimension = int | str | None
# Options for the key-value cache put these in place of the file's dimensions.
PAGES = "kv_pages"
CAPACITY = ".capacity"


@dataclass(frozen=True)
class NodeArg:
    """An input or output of a model."""

    name: str
    type: str
    """Such as `tensor(float)`."""
    shape: list[Dimension]
    """For each axis, its size, its name, or `None` if it has neither."""


class Port:
    """An entry of a compiled model's description, with the shape that the ONNX file declares."""

    def __init__(self, entry: dict[str, Any], declared: list[Dimension] | None) -> None:
        self.name: str = entry["name"]
        self.element = TYPES[entry["dtype"]]
        self.shape: list[int | str] = entry["shape"]
        is_usable = declared is not None and len(declared) == len(self.shape)
        self._declared = declared if declared and is_usable else [None] * len(self.shape)
        # A ZipMap's keys come in sorted order from ONNX Runtime, and programs rely on that.
        labels = entry.get("labels")
        self.labels: list[int] | list[str] | None = labels
        """What each column stands for, if the file makes it with a ZipMap."""
        self._columns = (
            None if labels is None else sorted(range(len(labels)), key=labels.__getitem__)
        )
        self._labels = sorted(labels or [])

    def own_names(self) -> list[str]:
        """The names of an input's dimensions, without those that olc made up."""
        named = enumerate(self.shape)
        return [
            size for axis, size in named if isinstance(size, str) and size != f"{self.name}[{axis}]"
        ]

    def describe(self, names: Collection[str]) -> NodeArg:
        """`names` are the inputs' dimensions. Any other open size is a formula that only olc knows."""
        if self._columns is not None:
            key = "string" if any(isinstance(label, str) for label in self._labels) else "int64"
            return NodeArg(self.name, f"seq(map({key},tensor({self.element.name})))", [])

        def dimension(size: int | str, declared: Dimension) -> Dimension:
            if isinstance(size, int) or size == PAGES:
                return size
            # A cache that is kept in place is as long as its buffer, whatever the file says.
            if capacities := [name for name in names if name.endswith(CAPACITY) and name in size]:
                return max(capacities, key=len)
            return size if declared is None and size in names else declared

        shape = list(map(dimension, self.shape, self._declared))
        return NodeArg(self.name, f"tensor({self.element.name})", shape)

    def to_raw(self, value: object) -> RawTensor:
        code, shape, data = self.element.to_raw(value, self.name)
        # ONNX Runtime takes a vector of one element for a scalar.
        return code, () if not self.shape and shape == (1,) else shape, data

    def from_raw(self, shape: Shape, data: Any) -> Any:
        array = self.element.from_raw(shape, data)
        if self._columns is None:
            return array
        return [
            dict(zip(self._labels, row, strict=True)) for row in array[:, self._columns].tolist()
        ]
