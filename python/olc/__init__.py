"""An ahead-of-time ONNX compiler for CPUs.

`InferenceSession` runs a model as ONNX Runtime's does, so `import olc as ort` is enough to try it.
`compile` writes a model as an object file or a shared library.
"""

from ._compile import compile
from ._errors import Error, Fail, InvalidArgument, InvalidGraph, Unsupported
from ._machine import Kernel, MemoryLevel, Processor, kernels, measure_processor
from ._native import VERSION as __version__
from ._options import ModelOptions
from ._ports import NodeArg
from ._session import InferenceSession, ModelMetadata
from ._settings import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)

__all__ = [
    "Error",
    "ExecutionMode",
    "Fail",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "Kernel",
    "MemoryLevel",
    "ModelMetadata",
    "ModelOptions",
    "NodeArg",
    "Processor",
    "RunOptions",
    "SessionOptions",
    "Unsupported",
    "__version__",
    "compile",
    "get_available_providers",
    "get_device",
    "kernels",
    "measure_processor",
    "set_default_logger_severity",
]
