"""Where ONNX Runtime has its exceptions, and the native halves of its tools."""

from typing import Any

import olc
from olc import _install
from olc._onnxruntime import *

Fail = olc.Fail
InvalidArgument = olc.InvalidArgument
InvalidGraph = olc.InvalidGraph
InvalidProtobuf = olc.InvalidProtobuf
NoSuchFile = olc.NoSuchFile
NotImplemented = olc.Unsupported
RuntimeException = olc.RuntimeException


# olc raises none of these, but programs name them.
class DeviceReset(Fail): ...


class EngineError(Fail): ...


class EPFail(Fail): ...


class ModelLoadCanceled(Fail): ...


class ModelLoaded(Fail): ...


class ModelRequiresCompilation(Fail): ...


class NoModel(Fail): ...


class NotFound(Fail): ...


def __getattr__(name: str) -> Any:
    if name.startswith("quantize_"):
        return getattr(_install.real_onnxruntime().capi._pybind_state, name)
    raise AttributeError(f"olc stands in for ONNX Runtime, and lacks its {name!r}")
