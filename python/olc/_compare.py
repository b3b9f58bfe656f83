"""Finds the first node at which olc and ONNX Runtime part."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from . import _install, _native
from ._engine.compiled import CompiledEngine
from ._engine.fallback import FallbackEngine
from ._engine.recipe import Recipe
from ._errors import InvalidArgument
from ._options import ModelOptions, Path, source
from ._settings import GraphOptimizationLevel, SessionOptions, execution

# Reordered sums and Winograd's algorithm stay well inside this, and a wrong element rarely does.
TOLERANCE = 1e-3
# A type of 16 bits or fewer may be off by so many units in its last place.
LAST_PLACES = 8
# They make the model's inputs or outputs other than ONNX Runtime's.
RESHAPING_OPTIONS = {
    "constants",
    "kv_cache",
    "kv_in_place",
    "kv_page_size",
    "last_token",
    "outputs",
}
# The numbers of the fields ModelProto.graph, GraphProto.output and ValueInfoProto.name.
OUTPUT_NAME_PATH = [7, 12, 1]
ONLY_ERRORS = 3


@dataclass(frozen=True)
class Difference:
    """A node whose result differs, though all that it reads agrees."""

    node: str
    operator: str
    tensor: str
    """The output of it that differs."""
    problem: str

    def __str__(self) -> str:
        return f'node "{self.node}" ({self.operator}) differs in "{self.tensor}": {self.problem}'


def _field(number: int, contents: bytes) -> bytes:
    """A field of a protocol buffer that holds bytes or a message."""
    length, encoded = len(contents), bytearray([number << 3 | 2])
    while length >= 0x80:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length]) + contents


def _further_output(name: str) -> bytes:
    """What adds an output to a model that it is appended to."""
    encoded = name.encode()
    for number in reversed(OUTPUT_NAME_PATH):
        encoded = _field(number, encoded)
    return encoded


def _is_plain(value: Any) -> bool:
    """ONNX Runtime cannot give the types that NumPy lacks."""
    return not isinstance(value, np.ndarray) or value.dtype.type.__module__ == "numpy"


def _mismatch(ours: Any, theirs: Any, tolerance: float) -> str | None:
    if ours is None or theirs is None:
        return None if ours is theirs else "only one of the two is empty"
    if isinstance(theirs, dict):
        return _mismatch(np.array([*ours.values()]), np.array([*theirs.values()]), tolerance)
    if isinstance(theirs, list):
        if len(ours) != len(theirs):
            return f"its length is {len(ours)}, and in ONNX Runtime {len(theirs)}"
        problems = (_mismatch(*pair, tolerance) for pair in zip(ours, theirs, strict=True))
        return next(filter(None, problems), None)
    if ours.shape != theirs.shape:
        return f"its shape is {list(ours.shape)}, and in ONNX Runtime {list(theirs.shape)}"
    if theirs.dtype.kind != "f":
        wrong = np.count_nonzero(ours != theirs)
        return f"{wrong} of {ours.size} elements differ" if wrong else None
    bound = max(tolerance, LAST_PLACES * float(np.finfo(theirs.dtype).eps))
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    is_finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~is_finite], theirs[~is_finite], equal_nan=True):
        return "the two have NaNs or infinities in different places"
    # Scaled first, so that squares of doubles stay finite.
    ours, theirs = ours[is_finite], theirs[is_finite]
    scale = max(np.abs(ours).max(initial=1.0), np.abs(theirs).max(initial=1.0))
    error = np.linalg.norm(ours / scale - theirs / scale)
    relative = error / max(float(np.linalg.norm(theirs / scale)), 1e-30)
    return f"its relative error is {relative:.2e}, above {bound:.0e}" if relative > bound else None


def compare(
    model: Path | bytes,
    feed: Mapping[str, Any],
    *,
    tolerance: float = TOLERANCE,
    external_data: Path | None = None,
    **options: Unpack[ModelOptions],
) -> Difference | None:
    """Runs a model in olc and in ONNX Runtime. If their outputs differ, finds the first node that does.

    It returns `None` if they agree. Floats agree if the norm of their difference is at most
    `tolerance` times that of ONNX Runtime's tensor, and all else must be equal. ONNX Runtime runs
    with no optimisations. The search compiles parts of the model about log2(nodes) times.
    """
    if unfit := sorted(RESHAPING_OPTIONS & options.keys()):
        raise InvalidArgument(f"compare takes no {unfit[0]}, which ONNX Runtime lacks")
    try:
        real = _install.real_onnxruntime()
    except ImportError as error:
        raise ModuleNotFoundError(
            "olc.compare needs ONNX Runtime: pip install onnxruntime"
        ) from error
    recipe = Recipe(source(model, external_data), options, uses_cache=False)
    finals = [port.name for port in recipe.declared().outputs]
    nodes = json.loads(_native.outline(recipe.source))
    whole = recipe.in_memory().source
    settings = SessionOptions(
        graph_optimization_level=GraphOptimizationLevel.ORT_DISABLE_ALL,
        log_severity_level=ONLY_ERRORS,
    )

    def differences(names: list[str]) -> dict[str, str]:
        assert isinstance(whole.model, bytes)
        part = replace(recipe, options={**options, "outputs": names})
        ours = CompiledEngine.compile(part, execution(settings)).run(names, feed, {})
        pairs = [pair for pair in zip(names, ours, strict=True) if _is_plain(pair[1])]
        names, ours = [name for name, _ in pairs], [value for _, value in pairs]
        added = b"".join(_further_output(name) for name in names if name not in finals)
        reference = FallbackEngine(real, replace(whole, model=whole.model + added), settings)
        theirs = reference.run(names, feed, {}) if names else []
        problems = (_mismatch(a, b, tolerance) for a, b in zip(ours, theirs, strict=True))
        return {name: why for name, why in zip(names, problems, strict=True) if why}

    last_read = {name: number for number, node in enumerate(nodes) for name in node["inputs"]}
    last_read |= dict.fromkeys(finals, len(nodes))

    def live_after(number: int) -> list[str]:
        """All that the nodes up to this one pass on to the rest."""
        made = (name for node in nodes[: number + 1] for name in node["outputs"])
        return [name for name in made if last_read.get(name, -1) > number]

    agreeing, differing = -1, len(nodes) - 1
    if not nodes or not (found := differences(live_after(differing))):
        return None
    while differing - agreeing > 1:
        middle = (agreeing + differing) // 2
        if earlier := differences(live_after(middle)):
            differing, found = middle, earlier
        else:
            agreeing = middle
    # What is fused depends on what is asked for, so an older tensor can differ only now.
    node = next(each for each in nodes[differing::-1] if found.keys() & each["outputs"])
    tensor = next(name for name in node["outputs"] if name in found)
    return Difference(node["name"], node["operator"], tensor, found[tensor])
