"""A model's inputs and outputs as its callers see them. A sequence takes several ports."""

import math
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._errors import InvalidArgument
from .._ports import NodeArg, Port
from .._tensors import STRING, RawTensor, Shape
from .._values import OrtValue
from .declared import DeclaredPort

Raw = tuple[Shape, Any]
"""An output's shape and data, as the native module gives them."""


@dataclass
class Argument:
    """A tensor, in one port."""

    name: str
    ports: list[Port]
    declared: DeclaredPort | None

    def describe(self, names: Collection[str]) -> NodeArg:
        """`names` are the inputs' dimensions."""
        described = self.ports[0].describe(names)
        if self.declared and self.declared.optional:
            return replace(described, type=self.declared.with_container(described.type))
        return described

    def to_raw(self, value: object) -> list[RawTensor]:
        if value is None and self.declared and self.declared.unread:
            port = self.ports[0]
            shape = [size if isinstance(size, int) else 1 for size in port.shape]
            value = np.zeros(shape, port.element.dtype)
        return [self.ports[0].to_raw(value.numpy() if type(value) is OrtValue else value)]

    def from_raw(self, raws: Sequence[Raw]) -> Any:
        return self.ports[0].from_raw(*raws[0])


class Listed(Argument):
    """A sequence of a fixed length, with a port for each tensor, or an optional that is empty."""

    def describe(self, names: Collection[str]) -> NodeArg:
        if self.declared and self.declared.kind:
            return self.declared.describe()
        element = self.ports[0].element.name if self.ports else "undefined"
        return NodeArg(self.name, f"seq(tensor({element}))", [])

    def from_raw(self, raws: Sequence[Raw]) -> Any:
        if not self.ports and self.declared and self.declared.optional:
            return None
        return [port.from_raw(*raw) for port, raw in zip(self.ports, raws, strict=True)]


class Ragged(Listed):
    """Any other sequence: all its elements, and a table of each tensor's start and shape."""

    def to_raw(self, value: object) -> list[RawTensor]:
        data, table = self.ports
        tensors = [self._tensor(item) for item in tensors_of(value, self.name)]
        rows = np.zeros((len(tensors), int(table.shape[1])), np.int64)
        rows[1:, 0] = np.cumsum([tensor.size for tensor in tensors[:-1]])
        if tensors:
            rows[:, 1:] = [tensor.shape for tensor in tensors]
        flat = [tensor.reshape(-1) for tensor in tensors] or [np.empty(0, data.element.dtype)]
        return [data.to_raw(np.concatenate(flat)), table.to_raw(rows)]

    def _tensor(self, item: object) -> Any:
        data, table = self.ports
        is_text = data.element is STRING
        tensor = np.asarray(item, object) if is_text else data.element.convert(item, self.name)
        rank = int(table.shape[1]) - 1
        declared = self.declared.shape if self.declared else None
        sizes = [size if isinstance(size, int) else "?" for size in declared or [None] * rank]
        pairs = zip(sizes, tensor.shape, strict=False)
        if tensor.ndim != rank or any(size not in ("?", given) for size, given in pairs):
            shape = ", ".join(map(str, sizes))
            raise InvalidArgument(
                f'input "{self.name}" holds a tensor of shape {list(tensor.shape)}, '
                f"and each must have the shape [{shape}]"
            )
        return tensor

    def from_raw(self, raws: Sequence[Raw]) -> Any:
        data, table = (port.from_raw(*raw) for port, raw in zip(self.ports, raws, strict=True))
        # Rows may share elements, and each tensor is to be the caller's own.
        return [
            data[start : start + math.prod(shape)].reshape(shape).copy()
            for start, *shape in table.tolist()
        ]


def tensors_of(value: object, name: str) -> list[Any]:
    """The tensors of what is given for the sequence `name`."""
    value = value._contents if isinstance(value, OrtValue) else value
    if not isinstance(value, list | tuple):
        raise InvalidArgument(f'input "{name}" is a sequence, and takes a list of arrays')
    return [item.numpy() if isinstance(item, OrtValue) else item for item in value]


def arguments(
    entries: Sequence[dict[str, Any]], declared: Sequence[DeclaredPort], *, are_outputs: bool
) -> list[Argument]:
    """Groups the ports of a description. Those that the file does not declare come last."""
    waiting = deque(entries)
    taken = {port.name for port in declared}

    def is_next(name: str) -> bool:
        return bool(waiting) and waiting[0]["name"] == name

    def is_part(name: str) -> bool:
        return is_next(name) and name not in taken

    found = []
    for port in declared:
        if is_next(port.name):
            found.append(Argument(port.name, [Port(waiting.popleft(), port.shape)], port))
        elif is_part(f"{port.name}[data]"):
            parts = [Port(waiting.popleft(), None), Port(waiting.popleft(), None)]
            found.append(Ragged(port.name, parts, port))
        elif are_outputs:
            parts = []
            while is_part(f"{port.name}[{len(parts)}]"):
                parts.append(Port(waiting.popleft(), None))
            found.append(Listed(port.name, parts, port))
    return found + [Argument(entry["name"], [Port(entry, None)], None) for entry in waiting]
