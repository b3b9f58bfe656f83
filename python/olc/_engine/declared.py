"""What an ONNX file says of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from .._ports import Dimension, NodeArg
from .._tensors import TYPES

# What ONNX Runtime gives for a file that has none.
NO_VERSION = (1 << 63) - 1


@dataclass(frozen=True)
class ModelMetadata:
    """What an ONNX file says of itself."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class DeclaredPort:
    """An entry of a description's `declared` inputs or outputs."""

    name: str
    kind: str | None
    dtype: int
    shape: list[Dimension] | None
    optional: bool = False
    unread: bool = False
    value: str | None = None
    """`initializer` or `constant`, for an input that a run need not give."""

    def with_container(self, tensor_type: str) -> str:
        """Its type, given that of its tensors."""
        inner = f"seq({tensor_type})" if self.kind == "sequence" else tensor_type
        return f"optional({inner})" if self.optional else inner

    def describe(self) -> NodeArg:
        element = TYPES[self.dtype].name if self.dtype in TYPES else "undefined"
        shape = self.shape if self.kind == "tensor" and self.shape else []
        return NodeArg(self.name, self.with_container(f"tensor({element})"), list(shape))


@dataclass(frozen=True)
class Declared:
    metadata: ModelMetadata
    inputs: list[DeclaredPort]
    outputs: list[DeclaredPort]

    @classmethod
    def of(cls, description: Mapping[str, Any]) -> Self:
        """A library from before descriptions had these keys declares nothing."""
        if "declared" not in description:
            return cls(ModelMetadata(), [], [])
        facts = description["metadata"]
        metadata = ModelMetadata(
            producer_name=facts["producer_name"],
            graph_name=facts["graph_name"],
            domain=facts["domain"],
            description=facts["description"],
            graph_description=facts["graph_description"],
            version=NO_VERSION if facts["version"] is None else facts["version"],
            custom_metadata_map=facts["custom"],
        )
        known = DeclaredPort.__annotations__.keys()
        inputs, outputs = (
            [
                DeclaredPort(**{key: entry[key] for key in known & entry.keys()})
                for entry in description["declared"][side]
            ]
            for side in ["inputs", "outputs"]
        )
        return cls(metadata, inputs, outputs)
