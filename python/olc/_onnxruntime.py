"""The names at the top of ONNX Runtime's package, for the stand-in that `install` puts there."""

from . import _settings
from ._binding import IOBinding
from ._engine.declared import ModelMetadata
from ._native import VERSION as OWN_VERSION
from ._ports import NodeArg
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
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

# The version whose interface olc has. The stand-in's distribution has the same.
VERSION = "1.32.0"


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"olc {OWN_VERSION}, standing in for ONNX Runtime {VERSION}"


def set_seed(seed: int, /) -> None:
    """Decides what random operators give in later sessions whose options have no seed."""
    _settings.default_seed = seed


def enable_telemetry_events() -> None:
    """It has no effect: olc sends nothing anywhere."""


def preload_dlls(*_which: object, **_named: object) -> None:
    """It has no effect: olc needs no libraries for a GPU."""
