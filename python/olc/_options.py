"""The options of the compiler, as callers give them and as the native module takes them."""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

from numpy.typing import ArrayLike

from ._errors import InvalidArgument
from ._tensors import RawTensor, constant_to_raw

Path = str | os.PathLike[str]

# Sizes can be computed from one below this without overflow.
SIZE_LIMIT = 1 << 48


class ModelOptions(TypedDict, total=False):
    """The keywords that `compile` and `InferenceSession` share. Each is a flag of `olc compile`."""

    dims: Mapping[str, int]
    """Pins open dimensions, by name. The more that is fixed, the faster the code can be."""
    input_shapes: Mapping[str, Sequence[int]]
    """Pins the whole shapes of inputs."""
    constants: Mapping[str, ArrayLike]
    """Turns inputs into constants."""
    state: Mapping[str, str]
    """Maps an input to the output that may share its buffer, for callers of the C interface."""
    kv_cache: Literal["f16", "int8"]
    """Stores the key-value cache in a narrower type."""
    kv_page_size: int
    """Stores the key-value cache in pages of so many tokens."""
    cpu: str
    """`native`, the default, a fixed processor such as `avx2`, or several with commas."""
    winograd: bool
    """Whether convolutions may use Winograd's algorithm, as they do by default."""
    precision: Literal["exact", "bf16"]
    """With `bf16`, constant weights and what they multiply are rounded to that."""
    tuning: Path
    """The file of schedules that `olc tune` wrote."""


@dataclass
class Request:
    dims: list[tuple[str, int]]
    input_shapes: list[tuple[str, list[int]]]
    constants: list[tuple[str, RawTensor]]
    state: list[tuple[str, str]]
    kv_cache: str | None
    kv_page_size: int | None
    cpu: str | None
    winograd: bool
    precision: str
    tuning: Path | None
    threads: int | None = None
    name: str | None = None
    target: str | None = None
    weights: Path | None = None


@dataclass
class Execution:
    threads: int
    spin: bool
    seed: int


def size(value: int, what: str) -> int:
    if not 0 <= operator.index(value) < SIZE_LIMIT:
        raise InvalidArgument(f"{what} cannot be {value}")
    return value


def request(options: ModelOptions) -> Request:
    if unknown := sorted(options.keys() - ModelOptions.__optional_keys__):
        known = ", ".join(ModelOptions.__annotations__)
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}: the options are {known}")
    dims, shapes = options.get("dims", {}).items(), options.get("input_shapes", {}).items()
    constants, page_size = options.get("constants", {}).items(), options.get("kv_page_size")
    return Request(
        dims=[(name, size(value, f'dimension "{name}"')) for name, value in dims],
        input_shapes=[
            (name, [size(n, f'a size of "{name}"') for n in shape]) for name, shape in shapes
        ],
        constants=[(name, constant_to_raw(value, name)) for name, value in constants],
        state=list(options.get("state", {}).items()),
        kv_cache=options.get("kv_cache"),
        kv_page_size=None if page_size is None else size(page_size, "kv_page_size"),
        cpu=options.get("cpu"),
        winograd=options.get("winograd", True),
        precision=options.get("precision", "exact"),
        tuning=options.get("tuning"),
    )


def source(model: Path | bytes) -> str | bytes:
    """A model's path as a `str`, or its contents as `bytes`."""
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model)
    hint = ": call its SerializeToString()" if hasattr(model, "SerializeToString") else ""
    raise TypeError(f"a model is a path or bytes, not {type(model).__name__}{hint}")
