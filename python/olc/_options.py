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
Ends = tuple[int | None, int | None]
"""The least and the greatest size of a dimension, both included. `None` leaves an end out."""

# Sizes can be computed from one below this without overflow.
SIZE_LIMIT = 1 << 48


class ModelOptions(TypedDict, total=False):
    """The keywords that `compile` and `InferenceSession` share. Each is a flag of `olc compile`."""

    dims: Mapping[str, int | Ends]
    """Pins open dimensions by name, or keeps them in ranges such as `(1, 32)` and `(None, 1080)`.
    The more that is fixed, the faster the code can be."""
    input_shapes: Mapping[str, Sequence[int]]
    """Pins the whole shapes of inputs."""
    constants: Mapping[str, ArrayLike]
    """Turns inputs into constants."""
    state: Mapping[str, str]
    """Maps an input to the output that may share its buffer, or that `keep_state` carries to it."""
    kv_cache: Literal["f16", "int8"]
    """Stores the key-value cache in a narrower type."""
    kv_page_size: int
    """Stores the key-value cache in pages of so many tokens."""
    kv_in_place: bool
    """Makes a state with room to spare of each cache that a Concat lengthens."""
    last_token: bool
    """Computes a decoder's logits for the last token only."""
    outputs: Sequence[str]
    """Tensors of the main graph to give in place of the model's outputs."""
    find_nan: bool
    """Makes a run fail at the first node that makes a NaN or an infinity."""
    cpu: str
    """`native`, the default, a fixed processor such as `avx2`, or several with commas."""
    winograd: bool
    """Whether convolutions may use Winograd's algorithm, as they do by default."""
    precision: Literal["exact", "bf16"]
    """With `bf16`, constant weights and what they multiply are rounded to that."""
    tuning: Path
    """The file of schedules that `olc tune` wrote."""


@dataclass(frozen=True)
class Source:
    model: str | bytes
    """Its path or its contents."""
    folder: str | None = None
    """Where a model that has no path has its external data."""


@dataclass(frozen=True)
class Feed:
    """All that matters to the compiler about what a run is given."""

    overridden: tuple[str, ...] = ()
    """Inputs that are given though they have initializers."""
    absent: tuple[str, ...] = ()
    """Optional inputs that are left out."""
    ranks: tuple[tuple[str, int], ...] = ()
    """Those of inputs that declare none."""


@dataclass
class Request:
    dims: list[tuple[str, int]]
    ranges: list[tuple[str, Ends]]
    input_shapes: list[tuple[str, list[int]]]
    constants: list[tuple[str, RawTensor]]
    state: list[tuple[str, str]]
    kv_cache: str | None
    kv_page_size: int | None
    kv_in_place: bool
    last_token: bool
    outputs: list[str]
    find_nan: bool
    cpu: str | None
    winograd: bool
    precision: str
    tuning: Path | None
    feed: Feed | None = None
    threads: int | None = None
    name: str | None = None
    target: str | None = None
    weights: Path | None = None
    visibility: str = "default"


@dataclass
class Execution:
    threads: int
    spin: bool
    seed: int


def size(value: int, what: str) -> int:
    if not 0 <= operator.index(value) < SIZE_LIMIT:
        raise InvalidArgument(f"{what} cannot be {value}")
    return value


def ends(value: Ends, name: str) -> Ends:
    if len(value) != 2:
        raise InvalidArgument(f'the range of "{name}" must be a least and a greatest size: {value}')
    least, most = (None if end is None else size(end, f'an end of "{name}"') for end in value)
    return least, most


def request(options: ModelOptions) -> Request:
    if unknown := sorted(options.keys() - ModelOptions.__optional_keys__):
        known = ", ".join(ModelOptions.__annotations__)
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}: the options are {known}")
    dims = options.get("dims", {}).items()
    shapes = options.get("input_shapes", {}).items()
    constants = options.get("constants", {}).items()
    page_size = options.get("kv_page_size")
    outputs = options.get("outputs", [])
    return Request(
        dims=[
            (name, size(value, f'dimension "{name}"'))
            for name, value in dims
            if not isinstance(value, tuple)
        ],
        ranges=[(name, ends(value, name)) for name, value in dims if isinstance(value, tuple)],
        input_shapes=[
            (name, [size(n, f'a size of "{name}"') for n in shape]) for name, shape in shapes
        ],
        constants=[(name, constant_to_raw(value, name)) for name, value in constants],
        state=list(options.get("state", {}).items()),
        kv_cache=options.get("kv_cache"),
        kv_page_size=None if page_size is None else size(page_size, "kv_page_size"),
        kv_in_place=options.get("kv_in_place", False),
        last_token=options.get("last_token", False),
        outputs=[outputs] if isinstance(outputs, str) else list(outputs),
        find_nan=options.get("find_nan", False),
        cpu=options.get("cpu"),
        winograd=options.get("winograd", True),
        precision=options.get("precision", "exact"),
        tuning=options.get("tuning"),
    )


def source(model: Path | bytes, folder: Path | None = None) -> Source:
    if isinstance(model, bytes | bytearray | memoryview):
        return Source(bytes(model), None if folder is None else os.fsdecode(folder))
    if isinstance(model, str | os.PathLike):
        return Source(os.fsdecode(model))
    hint = ": call its SerializeToString()" if hasattr(model, "SerializeToString") else ""
    raise TypeError(f"a model is a path or bytes, not {type(model).__name__}{hint}")
