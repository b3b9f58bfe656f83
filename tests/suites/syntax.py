"""Builds models from ONNX's text syntax."""

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"
# Before this version, each initializer had to be an input too.
LEAST_IR_VERSION = 4


def parse(text: str, opset: int = 21, /, **constants: ArrayLike) -> onnx.ModelProto:
    """A model from `(inputs) => (outputs) { nodes }`. An `Example`'s outputs need no type."""
    graph = onnx.parser.parse_graph(f"edge {text}")
    for name, array in constants.items():
        graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    opsets = [helper.make_opsetid("", opset)]
    version = max(LEAST_IR_VERSION, helper.find_min_ir_version_for(opsets))
    return helper.make_model(graph, opset_imports=opsets, ir_version=version)


def importing(domain: str, version: int, model: onnx.ModelProto) -> onnx.ModelProto:
    model.opset_import.append(helper.make_opsetid(domain, version))
    return model


def contrib(model: onnx.ModelProto) -> onnx.ModelProto:
    """Lets a model use ONNX Runtime's own operators."""
    return importing("com.microsoft", 1, model)
