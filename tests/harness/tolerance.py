"""How far an output may be from the expected one. All but floats must be equal."""

from dataclasses import dataclass

import numpy as np

from .tensors import Array, Tensors

TWO_UNITS_IN_THE_LAST_PLACE = {"float16": 2.0**-9, "bfloat16": 2.0**-6}


@dataclass(frozen=True)
class EachElement:
    """An element may be off by `atol + rtol * |expected|`."""

    rtol: float
    atol: float


@dataclass(frozen=True)
class Norm:
    """A bound on `|error| / |expected|` over a whole tensor."""

    norm: float


Tolerance = EachElement | Norm
EXACT = EachElement(rtol=0, atol=0)


def mismatch(outputs: Tensors, expected: Tensors, tolerance: Tolerance) -> str | None:
    """Describes the first output that is missing or wrong."""
    for name, wanted in expected.items():
        problem = _difference(outputs[name], wanted, tolerance) if name in outputs else "missing"
        if problem:
            return f"output {name}: {problem}"
    return None


def _difference(got: Array, wanted: Array, tolerance: Tolerance) -> str | None:
    if got.dtype != wanted.dtype or got.shape != wanted.shape:
        return f"{got.dtype}{list(got.shape)}, expected {wanted.dtype}{list(wanted.shape)}"
    if "float" not in wanted.dtype.name:
        return _count(got != wanted)
    rounding = TWO_UNITS_IN_THE_LAST_PLACE.get(wanted.dtype.name, 0.0)
    got = got.astype(np.float64)
    wanted = wanted.astype(np.float64)
    if isinstance(tolerance, Norm):
        error = np.linalg.norm(got - wanted) / max(float(np.linalg.norm(wanted)), 1e-30)
        return None if error <= tolerance.norm else f"relative error {error:.2e}"
    rtol = max(tolerance.rtol, rounding)
    return _count(~np.isclose(got, wanted, rtol, tolerance.atol, equal_nan=True))


def _count(wrong: Array) -> str | None:
    return f"{np.count_nonzero(wrong)} of {wrong.size} values differ" if wrong.any() else None
