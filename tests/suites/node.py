"""The `node` suite: ONNX's own tests of its operators, which the onnx package generates.

Left out: sequence or optional inputs and outputs, training operators, random outputs and image
decoding. Inputs that exporters write as constants, such as axes and pads, become initializers.
"""

import warnings
from functools import partial

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

from harness.case import Case, DataSet, Recipe
from harness.tensors import Array
from harness.tolerance import EachElement

LEFT_OUT = ("bernoulli", "training_dropout", "image_decoder", "random")
CONSTANT_INPUTS = {
    "axes", "axis", "pads", "steps", "split", "roi", "scales", "sizes", "depth", "image_shape",
    "block_shape", "dft_length", "frame_step", "frame_length", "num_mel_bins",
}  # fmt: skip


def in_scope(test: TestCase) -> bool:
    if not (test.model and test.data_sets):
        return False
    values = [*test.model.graph.input, *test.model.graph.output]
    return (
        all(value.type.HasField("tensor_type") for value in values)
        and not any("training" in opset.domain for opset in test.model.opset_import)
        and not any(word in test.name for word in LEFT_OUT)
    )


def array(value: onnx.TensorProto | Array) -> Array:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value)


def write(test: TestCase, case: Case) -> None:
    assert test.model and test.data_sets
    graph = test.model.graph
    inputs, outputs = test.data_sets[0]
    feed = {v.name: array(data) for v, data in zip(graph.input, inputs, strict=False)}
    expected = {v.name: array(data) for v, data in zip(graph.output, outputs, strict=False)}
    for value in [value for value in graph.input if value.name in CONSTANT_INPUTS]:
        graph.initializer.append(numpy_helper.from_array(feed.pop(value.name), value.name))
        graph.input.remove(value)
    onnx.save(test.model, case.model)
    cancels = case.name.startswith(("dft", "stft"))  # large terms that sum to zero
    atol = max(test.atol, 1e-3 if cancels else 1e-6)
    case.save([DataSet(feed, expected)], EachElement(test.rtol, atol))


def recipes() -> dict[str, Recipe]:
    with warnings.catch_warnings(action="ignore"):
        tests = filter(in_scope, collect_testcases())
    return {test.name.removeprefix("test_"): partial(write, test) for test in tests}


RECIPES = recipes()
