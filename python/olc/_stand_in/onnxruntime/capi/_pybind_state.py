"""Another name for `onnxruntime_pybind11_state`."""

from .onnxruntime_pybind11_state import *
from .onnxruntime_pybind11_state import __getattr__  # noqa: F401
