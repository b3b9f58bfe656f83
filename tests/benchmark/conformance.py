"""Writes ONNX's own node tests, which the onnx package generates, into the folder that is named.

Left out: sequence or optional inputs and outputs, training operators, random outputs and image
decoding. Inputs that exporters write as constants (axes, pads, ...) become initializers.
"""

import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from .cases import Array, Case

LEFT_OUT = ("bernoulli", "training_dropout", "image_decoder", "random")
CONSTANT_INPUTS = {
    "axes", "axis", "pads", "steps", "split", "roi", "scales", "sizes", "depth", "image_shape",
    "block_shape", "dft_length", "frame_step", "frame_length", "num_mel_bins",
}  # fmt: skip


def in_scope(name: str, model: onnx.ModelProto) -> bool:
    values = [*model.graph.input, *model.graph.output]
    return (
        all(value.type.HasField("tensor_type") for value in values)
        and not any("training" in opset.domain for opset in model.opset_import)
        and not any(word in name for word in LEFT_OUT)
    )


def array(value: onnx.TensorProto | Array) -> Array:
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def main(folder: Path) -> None:
    """The folder appears whole or not at all."""
    if folder.exists():
        sys.exit(f"{folder} exists already")
    warnings.simplefilter("ignore")
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    for test in collect_testcases():
        if not (test.model and test.data_sets and in_scope(test.name, test.model)):
            continue
        graph, (inputs, outputs) = test.model.graph, test.data_sets[0]
        feed = {v.name: array(data) for v, data in zip(graph.input, inputs, strict=False)}
        expected = {v.name: array(data) for v, data in zip(graph.output, outputs, strict=False)}
        for value in [value for value in graph.input if value.name in CONSTANT_INPUTS]:
            graph.initializer.append(numpy_helper.from_array(feed.pop(value.name), value.name))
            graph.input.remove(value)
        case = Case(partial / test.name.removeprefix("test_"))
        cancels = case.folder.name.startswith(("dft", "stft"))  # large terms that sum to zero
        case.save(feed, expected, rtol=test.rtol, atol=max(test.atol, 1e-3 if cancels else 1e-6))
        onnx.save(test.model, case.model)
    partial.rename(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
