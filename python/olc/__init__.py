"""An ahead-of-time ONNX compiler for CPUs.

`InferenceSession` runs a model as ONNX Runtime's does, so `import olc as ort` is enough to try it,
and `install` puts it under the libraries that use ONNX Runtime. `predict` scores a table.
`compile` writes a model as an object file or a shared library.
"""

from . import spark
from ._binding import IOBinding
from ._compare import Difference, compare
from ._compile import compile
from ._engine.declared import ModelMetadata
from ._errors import (
    Error,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    RuntimeException,
    Unsupported,
)
from ._install import install
from ._machine import Kernel, MemoryLevel, Processor, kernels, measure_processor
from ._native import VERSION as __version__
from ._options import ModelOptions
from ._ports import NodeArg
from ._predict import predict
from ._session import InferenceSession
from ._settings import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from ._values import OrtValue

__all__ = [
    "Difference",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "Kernel",
    "MemoryLevel",
    "ModelMetadata",
    "ModelOptions",
    "NoSuchFile",
    "NodeArg",
    "OrtValue",
    "Processor",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "Unsupported",
    "__version__",
    "compare",
    "compile",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "install",
    "kernels",
    "measure_processor",
    "predict",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "spark",
]
