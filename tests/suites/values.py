"""Arrays for recipes. The random ones depend on the name of the case, and on no other case."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.tensors import Array

NAN = float("nan")
INF = float("inf")
# Unlike a `Generator`, this gives the same numbers in every version of NumPy.
RANDOM = np.random.RandomState()


def seed(name: str) -> None:
    RANDOM.seed(zlib.crc32(name.encode()))


def f32(values: ArrayLike) -> Array:
    return np.array(values, np.float32)


def i64(values: ArrayLike) -> Array:
    return np.array(values, np.int64)


def zeros(*shape: int) -> Array:
    return np.zeros(shape, np.float32)


def ones(*shape: int) -> Array:
    return np.ones(shape, np.float32)


def noise(*shape: int, scale: float = 1) -> Array:
    return f32(RANDOM.standard_normal(shape) * scale)


def weights(*shape: int) -> Array:
    """Scaled so that a sum over all axes but the first stays near 1."""
    return noise(*shape, scale=float(np.prod(shape[1:]) ** -0.5))


def integers(dtype: type[np.integer[Any]], *shape: int) -> Array:
    limits = np.iinfo(dtype)
    return RANDOM.randint(limits.min, limits.max + 1, shape).astype(dtype)


def small_bytes(*shape: int) -> Array:
    """Weights within 64 of zero, whose pairs ONNX Runtime cannot saturate on AVX2."""
    return integers(np.int8, *shape) // 2
