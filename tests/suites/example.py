"""Turns a function that builds a model and its inputs into a recipe.

The expected outputs are ONNX Runtime's, and onnx.reference must agree with them. Where either
cannot be relied on, the example gives the values, and its docstring says why.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper

from harness.case import Case, DataSet, Recipe
from harness.reference import run_onnx_reference, run_onnxruntime
from harness.tensors import Tensors
from harness.tolerance import EachElement, Tolerance, mismatch

from . import values

USUAL = EachElement(rtol=1e-4, atol=5e-5)


@dataclass
class Example:
    model: onnx.ModelProto
    feeds: list[Tensors]
    # For each feed, in the order of the graph's outputs.
    expected: Sequence[Sequence[ArrayLike]] | None = None
    tolerance: Tolerance = USUAL
    files: dict[str, bytes] = field(default_factory=dict)  # saved beside the model


class Examples(dict[str, Recipe]):
    """Recipes by name. Without `second_opinion`, the slow onnx.reference is not asked."""

    def __init__(self, second_opinion: bool = True) -> None:
        super().__init__()
        self._second_opinion = second_opinion

    def add(self, function: Callable[[], Example]) -> Callable[[], Example]:
        """A decorator. The case has the function's name."""
        self.add_as(function.__name__, function)
        return function

    def add_as(self, name: str, function: Callable[[], Example]) -> None:
        assert name not in self, f"two recipes are called {name}"
        self[name] = partial(_write, function, self._second_opinion)


def joined(*parts: dict[str, Recipe]) -> dict[str, Recipe]:
    whole: dict[str, Recipe] = {}
    for part in parts:
        assert not whole.keys() & part.keys(), f"names repeat: {whole.keys() & part.keys()}"
        whole |= part
    return whole


def drawn(model: onnx.ModelProto, **sizes: tuple[int, ...]) -> Example:
    """Noise for every input. Each open dimension lists its size in each data set."""
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    count = max(map(len, sizes.values()), default=1)
    feeds: list[Tensors] = [{} for _ in range(count)]
    for number, feed in enumerate(feeds):
        for value in inputs:
            tensor = value.type.tensor_type
            dims = tensor.shape.dim
            shape = [sizes[d.dim_param][number] if d.dim_param else d.dim_value for d in dims]
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            feed[value.name] = values.noise(*shape).astype(dtype)
    return Example(model, feeds)


def _write(function: Callable[[], Example], second_opinion: bool, case: Case) -> None:
    values.seed(case.name)
    # NumPy warns of the NaNs and overflows that many examples are about.
    with warnings.catch_warnings(action="ignore"):
        example = function()
        for name, content in example.files.items():
            (case.folder / name).parent.mkdir(exist_ok=True)
            (case.folder / name).write_bytes(content)
        case.model.write_bytes(example.model.SerializeToString())
        results = _expected(example, case, second_opinion)
    _declare_outputs(example, results)
    case.model.write_bytes(example.model.SerializeToString())
    data_sets = [DataSet(*pair) for pair in zip(example.feeds, results, strict=True)]
    case.save(data_sets, example.tolerance)


def _expected(example: Example, case: Case, second_opinion: bool) -> list[Tensors]:
    if example.expected:
        names = [output.name for output in example.model.graph.output]
        return [dict(zip(names, map(np.asarray, row), strict=True)) for row in example.expected]
    results = run_onnxruntime(case.model, example.feeds)
    if second_opinion:
        others = run_onnx_reference(case.model, example.feeds)
        for other, result in zip(others, results, strict=True):
            if problem := mismatch(other, result, example.tolerance):
                raise ValueError(f"onnx.reference disagrees with ONNX Runtime on {problem}")
    return results


def _declare_outputs(example: Example, results: list[Tensors]) -> None:
    """Gives each output that lacks a type the one of its expected value."""
    graph = example.model.graph
    dims = [dim for value in graph.input for dim in value.type.tensor_type.shape.dim]
    fixed = len(results) == 1 and all(dim.dim_value > 0 for dim in dims)
    for output in graph.output:
        if not output.HasField("type"):
            array = results[0][output.name]
            dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
            shape = array.shape if fixed else [None] * array.ndim
            output.type.CopyFrom(helper.make_tensor_type_proto(dtype, shape))
